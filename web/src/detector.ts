/** From a picture to detections, as in `handkb/detect/detector.py` and `proposals.py`. */
import { Crop, clip, mean, type Point, range } from "./crop.js";
import * as reading from "./detection.js";
import { type Detection, logOdds, look, quality, uprightAs } from "./detection.js";
import { C, run, T } from "./model.js";
import { cut, type Picture } from "./picture.js";
import type { Side } from "./types.js";

type Proposal = { crop: Crop; odds: number };

/** The detector, for one picture. `side` is that of every hand, if it is known. */
export class Detector {
  constructor(
    readonly picture: Picture,
    readonly side?: Side,
  ) {}

  /** Every hand, best first. A finer search needs a sign that it will find one. */
  async findAll(): Promise<Detection[]> {
    const whole = Math.max(this.picture.width, this.picture.height);
    let found: Detection[] = [];
    for (const size of T.SIZES) {
      const palms = await this.palms(size);
      const small = palms.filter(({ crop }) => crop.size * size < C.SMALL_PX * whole);
      const isLast = size >= clip(whole, T.SIZES[1], T.SIZES[T.SIZES.length - 2]);
      const widest = size > T.SIZES[1] ? (C.LARGE_PX * whole) / size : Infinity;
      const read = palms.filter((palm) => palm.crop.size < widest && (isLast || !small.includes(palm)));
      found = [...found, ...(await this.confirmed(read, found))];
      const isPlain = found.length && palms[0]?.odds > C.SURE_PALM;
      const unsure = size === T.SIZES[0] && (!isPlain || found.some(({ crowded }) => crowded > C.MAYBE_CROWDED));
      if (isLast || !(unsure || small.some(({ odds }) => odds > C.SIGN_OF_SMALL))) break;
    }
    return found.sort((a, b) => b.presence - a.presence);
  }

  /** One search for hands beside those that are being followed. */
  async findMore(known: Detection[]): Promise<Detection[]> {
    return this.confirmed(await this.palms(known.length ? C.QUICK_SIZE : T.SIZES[1]), known);
  }

  /** A hand of a known side, read where it was in the frame before. */
  async follow(last: Detection, side: Side): Promise<Detection> {
    return this.checked(await look(this.picture, uprightAs(last, side)), side);
  }

  /** The hands that the palm network sees at about this size, best first. Cells that agree are averaged. */
  private async palms(size: number): Promise<Proposal[]> {
    const sides = [this.picture.width, this.picture.height];
    const view = new Crop(sides.map((side) => (side - 1) / 2) as Point, Math.max(...sides)).with({ border: "black" });
    const shape = (longer: number) =>
      sides.map((side) => C.MULTIPLE * Math.ceil((Math.max(side / view.size, 1 / C.MAX_ASPECT) * longer) / C.MULTIPLE));
    let longer = 2 * size;
    while (shape(longer)[0] * shape(longer)[1] > C.SPARE_AREA * size ** 2) longer -= C.MULTIPLE;
    const [width, height] = shape(longer);
    const planes = cut(this.picture, view, longer, width, height);
    const { answers } = await run("palms", { planes }, [1, 3, height, width]);
    const grid = T.STRIDES.flatMap((n) => range(height / n).flatMap((y) => range(width / n).map((x) => [x, y, n])));
    let cells = grid.flatMap(([column, row, stride], n) => {
      if (answers[7 * n] < C.MIN_PALM) return [];
      const [odds, x, y, logSize, sin, cos, error] = answers.subarray(7 * n, 7 * n + 7);
      const place = (cell: number, offset: number, side: number) =>
        (2 * stride * (cell + 0.5 + C.OFFSET_CELLS * offset) - side) / longer;
      const centre = view.toPhoto([place(column, x, width), place(row, y, height)]);
      const side = (C.SIZE_CELLS * stride * Math.exp(logSize) * view.size) / longer;
      const weight = Math.exp(-2 * error) * reading.probability(odds);
      const weighted = [1, ...centre, side, sin, cos].map((value) => weight * value);
      return { crop: new Crop(centre, side, Math.atan2(sin, cos)), odds, weighted };
    });
    const found: Proposal[] = [];
    for (cells.sort((a, b) => b.odds - a.odds); cells.length; ) {
      const same = cells.filter(({ crop }, n) => !n || reading.isSameCrop(crop, cells[0].crop));
      const [total, x, y, side, sin, cos] = range(6).map((n) => mean(same.map(({ weighted }) => weighted[n])));
      found.push({ crop: new Crop([x / total, y / total], side / total, Math.atan2(sin, cos)), odds: cells[0].odds });
      cells = cells.filter((cell) => !same.includes(cell));
    }
    return found;
  }

  /** The hands of those palms that the landmark network bears out, and that are not `known`. */
  private async confirmed(palms: Proposal[], known: Detection[]): Promise<Detection[]> {
    const found = [...known];
    let doubts = 0;
    for (const { crop, odds } of palms) {
      if (found.some(({ upright }) => reading.isSameCrop(upright, crop))) continue;
      doubts += Number(odds < C.SURE_PALM);
      if (found.length >= C.MAX_HANDS || doubts > C.MAX_DOUBTFUL) break;
      const least = Math.max(C.EVIDENCE - C.PALM_WEIGHT * odds, logOdds(C.MIN_PRESENCE));
      let seen = await this.read(crop);
      if (logOdds(seen.presence) < least && odds > C.SURE_PALM) seen = await this.read(crop.with({ tinted: true }));
      if (logOdds(seen.presence) >= least && !found.some((other) => reading.isSameHand(seen, other)))
        found.push(this.side ? seen : await this.withSecondOpinion(seen));
    }
    return found.slice(known.length);
  }

  /** The framer's upright crop for the hand of a rough one, and its log odds of a right hand. */
  private async straightened(crop: Crop): Promise<Proposal> {
    const rough = crop.with({ size: crop.size * C.FRAMER_ZOOM });
    const { keypoints, odds } = await run("framer", { planes: cut(this.picture, rough, C.FRAMER_SIZE) });
    const upright = Crop.around(range(21).map((n) => rough.toPhoto([keypoints[2 * n], keypoints[2 * n + 1]])));
    return { crop: upright.with({ tinted: crop.tinted }), odds: crop.mirrored ? -odds[0] : odds[0] };
  }

  private async read(rough: Crop): Promise<Detection> {
    const { crop, odds } = await this.straightened(rough);
    const seen = await look(this.picture, crop.with({ mirrored: reading.chooseSide(odds, this.side) === "left" }));
    return seen.presence > C.MIN_CHECKED ? this.checked(seen, this.side) : seen;
  }

  /** Read again if its crop was off. */
  private async checked(seen: Detection, side?: Side): Promise<Detection> {
    if (reading.isFramed(seen)) return seen;
    const again = await look(this.picture, uprightAs(seen, side));
    return quality(again, side) >= C.REFRAMED_QUALITY * quality(seen, side) ? again : seen;
  }

  /** A side in doubt is read mirrored, and by the framer. That of a cut hand is read with the picture reflected. */
  private async withSecondOpinion(seen: Detection): Promise<Detection> {
    const inDoubt = reading.rightOdds(seen) * (seen.crop.mirrored ? -1 : 1) < C.SURE_SIDE;
    if (!inDoubt && seen.showsWrist) return seen;
    const odds = [];
    for (const crop of [seen.upright.flipped(), seen.upright])
      if (seen.showsWrist) odds.push((await this.straightened(crop)).odds);
      else odds.push(logOdds((await look(this.picture, crop.with({ border: "reflected" }))).right));
    const mirror = inDoubt ? await look(this.picture, seen.crop.flipped()) : undefined;
    return { ...seen, mirror, secondOdds: mean(odds) };
  }
}
