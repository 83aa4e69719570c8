// <hand-view>: the mesh in 3D. It is lit as `handkb.imaging.raster.shade` lights the overlay, so their colours agree.

const VERTEX_SHADER = `
  attribute vec3 position, normal, colour;
  uniform mat4 turn;
  uniform vec2 zoom;
  uniform vec3 towards, strengths;
  varying lowp vec3 lit;
  void main() {
    vec3 p = mat3(turn) * position, n = mat3(turn) * normal, lamp = normalize(towards);
    float gloss = pow(max(dot(n, normalize(lamp - vec3(0, 0, 1))), 0.), 16.);
    lit = colour * (strengths.x + strengths.y * max(dot(n, lamp), 0.)) + strengths.z * gloss;
    gl_Position = vec4(p.xy * zoom, p.z / 2., 1.);
  }`;
const FRAGMENT_SHADER = "varying lowp vec3 lit; void main() { gl_FragColor = vec4(lit, 1.); }";
let renderer;

// All views share one context, since a browser allows few.
function makeRenderer() {
  const gl = document.createElement("canvas").getContext("webgl2");
  if (!gl) return null;
  const program = gl.createProgram(), buffers = {};
  for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  gl.enable(gl.DEPTH_TEST);
  gl.canvas.addEventListener("webglcontextlost", () => (renderer = null));
  const uniform = (name) => gl.getUniformLocation(program, name);
  const fill = (name, target, values) => {
    gl.bindBuffer(target, (buffers[name] ??= gl.createBuffer()));
    gl.bufferData(target, values, gl.DYNAMIC_DRAW);
  };
  return ({ attributes, faces, light }, turn, zoom, width, height) => {
    if (gl.canvas.width !== width || gl.canvas.height !== height) Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    for (const [name, values] of Object.entries(attributes)) {
      fill(name, gl.ARRAY_BUFFER, new Float32Array(values));
      gl.enableVertexAttribArray(gl.getAttribLocation(program, name));
      gl.vertexAttribPointer(gl.getAttribLocation(program, name), 3, gl.FLOAT, false, 0, 0);
    }
    fill("faces", gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(faces));
    const radius = zoom * Math.min(width, height);
    gl.uniformMatrix4fv(uniform("turn"), false, turn.toFloat32Array());
    gl.uniform2f(uniform("zoom"), radius / width, -radius / height);
    gl.uniform3fv(uniform("towards"), light.towards);
    gl.uniform3f(uniform("strengths"), light.ambient, light.diffuse, light.specular);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawElements(gl.TRIANGLES, faces.length, gl.UNSIGNED_INT, 0);
    return gl.canvas;
  };
}

// The wheel scrolls the page. With Ctrl, as in a pinch on a touchpad, it zooms.
class HandView extends HTMLElement {
  connectedCallback() {
    const canvas = (this.canvas = this.querySelector("canvas"));
    this.scene = JSON.parse(this.dataset.scene);
    this.look(0);
    new ResizeObserver(() => this.draw()).observe(canvas);
    this.onclick = ({ target }) => target.matches("button") && this.look(+target.value);
    canvas.onpointerdown = (event) => canvas.setPointerCapture((this.last = event).pointerId);
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const across = event.clientX - this.last.clientX, down = event.clientY - this.last.clientY;
      this.turn = new DOMMatrix().rotate(0.6 * down, -0.6 * across, 0).multiply(this.turn);
      this.last = event;
      this.draw();
    };
    canvas.onwheel = (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      this.zoom = Math.min(Math.max(this.zoom * Math.exp(-event.deltaY / 300), 0.5), 8);
      this.draw();
    };
  }

  look(degrees) {
    Object.assign(this, { turn: new DOMMatrix().rotate(0, degrees, 0), zoom: 0.92 });
    this.draw();
  }

  draw() {
    this.frame ??= requestAnimationFrame(() => {
      const { canvas } = this, [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
      this.frame = null;
      if (!width) return;
      if (!(renderer ??= makeRenderer())) return this.querySelector("span").replaceChildren("The 3D view needs WebGL, which this browser lacks.");
      Object.assign(canvas, { width, height }).getContext("2d").drawImage(renderer(this.scene, this.turn, this.zoom, width, height), 0, 0);
    });
  }
}
customElements.get("hand-view") ?? customElements.define("hand-view", HandView);
