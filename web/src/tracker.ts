/** Who is who in a video, as in `handkb/track/following.py`. A hand is read where it last was. */
import { type Detection, isSameHand, look, readAs } from "./detection.js";
import { Detector } from "./detector.js";
import { finish, guessedCamera, posterior, type Reading, regress } from "./estimator.js";
import { C } from "./model.js";
import type { Picture } from "./picture.js";
import { Track } from "./track.js";
import type { Camera, Options, Side, TrackedHand } from "./types.js";

const nearest = (tracks: Track[], seen: Detection) => tracks.sort((a, b) => a.distance(seen) - b.distance(seen)).at(0);

export class Tracker {
  private live: Track[] = [];
  private lost: Track[] = [];
  private identities = 0;
  private timeS = -Infinity;
  private detectedS = -Infinity;
  private searchedS = -Infinity;
  /** How many frames in a row claim to be seconds apart, but came sooner; and when the last one came. */
  private leaps = 0;
  private cameS = 0;
  /** A guessed lens must not change from frame to frame. */
  private guess?: Camera;

  constructor(readonly options: Options) {}

  async update(picture: Picture, timeS: number): Promise<TrackedHand[]> {
    this.check(timeS);
    const [{ side, maxHands = 2 }, before] = [this.options, this.live];
    const detector = new Detector(picture, side);
    [this.timeS, this.live] = [timeS, []];
    for (const track of before) {
      const seen = await detector.follow(track.detection, track.side);
      const isThere =
        seen.presence >= C.MIN_PRESENCE && !this.live.some(({ detection }) => isSameHand(seen, detection));
      if (isThere) await this.see(track, picture, seen);
      (isThere && !track.isRefuted() ? this.live : this.lost).push(track);
    }
    this.lost = this.lost.filter(({ seenS }) => timeS - seenS <= C.REMEMBERED_S);
    for (const track of this.lost) track.settled ||= timeS - track.seenS > C.BRIEF_S;
    const missed = this.lost.filter((track) => before.includes(track) || timeS - track.seenS <= C.BRIEF_S);
    const due = !this.live.length || missed.length || timeS - this.detectedS >= C.DETECT_EVERY_S;
    const found = due && this.live.length < maxHands ? await this.detect(detector, missed) : [];
    for (const seen of found.slice(0, maxHands - this.live.length)) {
      const recent = this.lost.filter(
        (lost) => timeS - lost.seenS <= C.BRIEF_S && !lost.isRefuted() && lost.mayBe(seen),
      );
      const track = nearest(recent, seen) ?? new Track(seen, timeS, side);
      this.lost = this.lost.filter((lost) => lost !== track);
      await this.see(track, picture, seen);
      this.live.push(track);
    }
    this.live.sort((a, b) => a.identity - b.identity);
    return this.live.length ? this.observe(picture) : [];
  }

  private check(timeS: number): void {
    const [stepS, nowS] = [timeS - this.timeS, performance.now() / 1000];
    if (typeof timeS !== "number" || !(stepS > 0 && timeS < Infinity))
      throw new RangeError(`timeS must grow, but ${timeS} follows ${this.timeS}; reset() starts anew`);
    [this.leaps, this.cameS] = [stepS >= Math.max(C.SLOW_S, 2 * (nowS - this.cameS)) ? this.leaps + 1 : 0, nowS];
    if (this.leaps > 2 && this.options.smooth !== false)
      throw new RangeError(`timeS is in seconds, but grows by ${stepS} a frame. For a time-lapse, set smooth: false`);
  }

  /** New hands. The quick look avoids followed ones, so a hand `missed` behind one gets a photo's search. */
  private async detect(detector: Detector, missed: Track[]): Promise<Detection[]> {
    this.detectedS = this.timeS;
    if (!this.live.length && this.timeS - this.searchedS >= C.SEARCH_EVERY_S) {
      this.searchedS = this.timeS;
      return detector.findAll();
    }
    const known = this.live.map(({ detection }) => detection);
    const found = await detector.findMore(known);
    if (found.length || !missed.some((track) => known.some((seen) => track.distance(seen) < C.BEHIND))) return found;
    return (await detector.findAll()).filter((seen) => !known.some((other) => isSameHand(seen, other)));
  }

  /** A new track, or one whose side changes, takes the identity of the nearest lost hand of its side. */
  private async see(track: Track, picture: Picture, seen: Detection): Promise<void> {
    if (!(track.settled && readAs(seen, track.side))) seen.mirror ??= await look(picture, seen.crop.flipped());
    const before = track.side;
    track.see(seen, this.timeS);
    if (track.side === before && track.identity) return;
    if (track.earlier) [this.lost, track.identity] = [[...this.lost, track.earlier], 0];
    const known = this.lost.filter(({ side, settled }) => side === track.side && settled);
    const earlier = nearest(known, seen);
    this.lost = this.lost.filter((lost) => lost !== earlier);
    if (earlier) [track.shapes[track.side], earlier.earlier] = [earlier.shapes[track.side], undefined];
    [track.earlier, track.identity] = [earlier, earlier?.identity ?? (track.identity || ++this.identities)];
  }

  /** Until a track's side is settled, it learns its shape as both. */
  private async observe(picture: Picture): Promise<TrackedHand[]> {
    const all = this.live.map(({ detection }) => detection);
    const [readings, shown, hands] = [[] as Reading[], new Map<Track, Reading>(), [] as TrackedHand[]];
    for (const track of this.live)
      for (const side of track.settled ? [track.side] : (["left", "right"] as Side[])) {
        const reading = await regress(picture, track.detection, side, all);
        reading.answer.shape = track.shape(side, reading.answer.shape);
        readings.push(reading);
        if (side === track.side) shown.set(track, reading);
      }
    const guess = guessedCamera(picture, readings);
    if (this.guess?.cx !== guess.cx || this.guess.cy !== guess.cy) this.guess = guess;
    const camera = this.options.camera ?? this.guess;
    for (const [track, reading] of shown) {
      const own = await posterior(reading, picture, camera);
      const hand = this.options.smooth === false ? own : await track.smoothed(own);
      hands.push({ identity: track.identity, hand: await finish(hand, reading, track.doubts(), camera, this.options) });
    }
    return hands;
  }
}
