/** One hand, from where it appears until it is lost for more than a moment; see `handkb/track`. */
import { distance, mean } from "./crop.js";
import { chooseSide, type Detection, rightOdds } from "./detection.js";
import { through } from "./estimator.js";
import { C, type Inputs, T } from "./model.js";
import type { Side } from "./types.js";

export class Track {
  identity = 0;
  side: Side;
  settled: boolean;
  shapes: Record<Side, Float32Array[]> = { left: [], right: [] };
  /** The lost track whose identity it has taken. */
  earlier?: Track;
  /** Log odds of a right hand: of the last frame, of the last few, and of all that had the wrist in the picture. */
  private odds = { last: 0, running: 0, total: 0, frames: 0 };
  private filter?: { key: string; timeS: number; frames: number; window: Inputs[string] };

  constructor(
    public detection: Detection,
    public seenS: number,
    private given?: Side,
  ) {
    [this.side, this.settled] = [given ?? "right", given !== undefined];
  }

  /** Weigh the side once more. */
  see(detection: Detection, timeS: number): void {
    const { odds } = this;
    [this.detection, this.seenS, odds.last] = [detection, timeS, rightOdds(detection)];
    odds.running += Math.max(1 - C.MEMORY, 1 / ++odds.frames) * (odds.last - odds.running);
    if (this.settled) return;
    if (detection.showsWrist) odds.total += odds.last;
    this.side = chooseSide(odds.total + odds.running);
    this.settled = Math.abs(odds.total) >= C.SETTLING_ODDS || odds.frames >= C.MAX_OPEN_FRAMES;
  }

  /** A settled side is in doubt if the last frames speak against it, and any other unless they speak for it. */
  doubts(): boolean {
    const [last, running, total] = this.forSide();
    if (this.settled) return !this.given && (running < 0 || last < -C.CLEAR_ODDS);
    return Math.min(last, running, total) < C.CLEAR_ODDS;
  }

  /** The last frames clearly show the other side than the settled one, so this is another hand. */
  isRefuted(): boolean {
    return this.settled && !this.given && this.forSide()[1] < -C.CLEAR_ODDS;
  }

  private forSide(): number[] {
    return [this.odds.last, this.odds.running, this.odds.total].map((odds) => (this.side === "right" ? odds : -odds));
  }

  /** From where it was last seen, in widths of the larger of their crops. */
  distance({ upright }: Detection): number {
    return (
      distance(this.detection.upright.centre, upright.centre) / Math.max(this.detection.upright.size, upright.size)
    );
  }

  /** Whether it can be this hand, a moment after it was lost. */
  mayBe(seen: Detection): boolean {
    const [odds, { total }] = [rightOdds(seen), this.odds];
    const conflict = odds * total < 0 && Math.min(Math.abs(odds), Math.abs(total)) > C.CLEAR_ODDS;
    if (this.settled || conflict) return this.detection.upright.offCentre(seen.upright.centre) < C.MIDDLE;
    return this.distance(seen) <= C.MAX_LEAP;
  }

  /** The mean of its first shapes as this side, to which this one is added while it is still settling. */
  shape(side: Side, shape: Float32Array): Float32Array {
    if (this.shapes[side].length < C.SHAPE_FRAMES) this.shapes[side].push(shape);
    return shape.map((_, n) => mean(this.shapes[side].map((each) => each[n])));
  }

  /** The frame's own angles stay where smoothed ones would open a pinch, or push digits into each other. */
  async smoothed(shown: Inputs): Promise<Inputs> {
    const [key, timeS, last] = [`${this.identity} ${this.side}`, this.seenS, this.filter ?? this.earlier?.filter];
    const before = last?.key === key && timeS - last.timeS <= C.MAX_GAP_S ? last : undefined;
    const frames = Math.min((before?.frames ?? 0) + 1, C.WINDOW);
    const window = before?.window ?? new Float32Array(C.WINDOW * 2 * 60);
    let hand = await through({ ...shown, window, frames: [frames] }, "smooth", "skeleton");
    this.filter = { key, timeS, frames, window: hand.window };
    const grade = ({ gaps_m }: Inputs, finger: number) => T.GAPS_M.filter((gap) => gaps_m[finger] >= gap).length;
    const opened = [0, 1, 2, 3].map((n) => shown.tip_distances_m[n] < C.NEAR_M && grade(hand, n) > grade(shown, n));
    const pose = hand.pose.map((angle, n) => ([true, ...opened][Math.floor(n / 9)] ? shown.pose[n] : angle));
    if (opened.includes(true)) hand = await through({ ...hand, pose }, "skeleton");
    if (hand.overlap_m[0] > Math.max(C.OVERLAP_M, shown.overlap_m[0] + C.SLACK_M))
      hand = await through({ ...hand, pose: shown.pose }, "skeleton");
    const own = Object.entries(shown).map(([name, values]) => [`shown_${name}`, values]);
    return through({ ...hand, ...Object.fromEntries(own) }, "widen");
  }
}
