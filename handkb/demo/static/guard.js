// The guard that every tab has: the last request made wins, and an earlier result is dimmed until its answer comes.

const POLL_MS = 700;
const LOST = "The demo's server does not answer, or is too busy. Try again.";

class Tab {
  ticket = 0;

  // `trigger` sends one of Gradio's events. A subclass's methods are called by the controls of their names.
  constructor(root, trigger) {
    Object.assign(this, { root, trigger, shown: {} });
    for (const [type, controls] of [["click", "button"], ["change", "input, select"]]) {
      root.addEventListener(type, ({ target }) => {
        const control = target.closest(controls);
        this[control?.name]?.(control);
      });
    }
    new ResizeObserver(() => (root.offsetParent ? this.postponed && this.ask() : this.left?.())).observe(root);
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  // Makes every earlier request stale. A hidden tab waits until it is opened. `dimmed` tells the style what to dim.
  async ask(dimmed = "all") {
    const ticket = this.replace(dimmed), label = this.find("[data-working]");
    if ((this.postponed = !this.root.offsetParent)) return;
    try {
      label.textContent = "Uploading…";
      const request = await this.request();
      if (ticket !== this.ticket) return;
      if (!request) return this.show({ ticket, parts: {} });
      label.textContent = label.dataset.working;
      this.trigger("submit", { request: { ...request, ticket, checkpoint: document.querySelector("#checkpoint").value } });
      if (this.slow) this.polling = setInterval(() => this.poll(), POLL_MS);
    } catch (error) {
      this.fail(error.message, ticket);
    }
  }

  replace(dimmed) {
    clearInterval(this.polling);
    this.ticket += 1;
    if (this.slow && "stale" in this.root.dataset) this.poll();
    this.root.dataset.stale = dimmed;
    this.find("progress").removeAttribute("value");
    return this.ticket;
  }

  // It also stops the server's work on earlier tickets.
  poll() {
    this.trigger("input", { request: { ticket: this.ticket } });
  }

  advance({ ticket, share }) {
    if (ticket === this.ticket && share) this.find("progress").value = share;
  }

  // A part that has not changed is left alone, as it may be in use.
  show(answer) {
    if (answer?.ticket !== this.ticket) return;
    clearInterval(this.polling);
    for (const element of this.root.querySelectorAll("[data-part]")) {
      const name = element.dataset.part, html = answer.parts[name] ?? "";
      if (html !== this.shown[name]) element.innerHTML = this.shown[name] = html;
    }
    delete this.root.dataset.stale;
    this.answered?.(answer.parts);
  }

  fail(text, ticket = this.ticket) {
    this.show({ ticket, parts: { message: alertHtml(text) } });
  }

  lost() {
    if ("stale" in this.root.dataset) this.fail(LOST);
  }

  // Says why an input did not come, and keeps the result.
  warn(text) {
    this.find(".message .refusal")?.remove();
    this.find(".message").insertAdjacentHTML("afterbegin", alertHtml(text, "refusal"));
    delete this.shown.message;
  }
}

function alertHtml(text, kind = "") {
  return Object.assign(document.createElement("p"), { className: `alert ${kind}`, role: "alert", textContent: text }).outerHTML;
}
