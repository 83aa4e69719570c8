/** Rotated square crops, as in `handkb/imaging/crop.py`. Their coordinates run from -1 to 1, edge to edge. */
import { C, T } from "./model.js";

export type Point = [x: number, y: number];

export const range = (count: number) => Array.from({ length: count }, (_, n) => n);
export const mean = (values: ArrayLike<number>) => Array.from(values).reduce((a, b) => a + b) / values.length;
export const clip = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);
export const distance = (a: Point, b: Point) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const apart = (a: Point[], b: Point[]) => mean(a.map((point, n) => distance(point, b[n])));

export class Crop {
  readonly mirrored: boolean = false;
  /** Its pixels take the colour of skin, in which the networks also recognise a glove. */
  readonly tinted: boolean = false;
  /** What lies beyond the picture's edge. */
  readonly border: "repeated" | "reflected" | "black" = "repeated";

  constructor(
    readonly centre: Point,
    readonly size: number,
    readonly angle = 0,
  ) {}

  /** The upright crop that the landmark network was trained on. */
  static around(points: Point[]): Crop {
    const [x, y] = [0, 1].map((a) => (points[5][a] + 2 * points[9][a] + points[13][a]) / 4 - points[0][a]);
    const unit = new Crop([0, 0], 2, Math.atan2(x, -y));
    const turned = points.map((point) => unit.fromPhoto(point));
    const palm = [0, 1].map((axis) => T.PALM_AND_FIRST_JOINTS.map((n) => turned[n][axis]));
    const [width, height] = palm.map((values) => Math.max(...values) - Math.min(...values));
    const centre: Point = [Math.min(...palm[0]) + width / 2, Math.min(...palm[1]) + height * (0.5 - C.CROP_RISE)];
    const reach = Math.max(...turned.flatMap((point) => point.map((value, axis) => Math.abs(value - centre[axis]))));
    const size = Math.max(C.CROP_PALMS * Math.max(width, height), C.CROP_REACHES * reach, C.MIN_CROP_PX);
    return new Crop(unit.toPhoto(centre), size, unit.angle);
  }

  /** A 2 x 2 matrix, whose columns are the crop's x and y directions in the picture. */
  get axes(): number[] {
    const [cos, sin, sign] = [Math.cos(this.angle), Math.sin(this.angle), this.mirrored ? -1 : 1];
    return [sign * cos, -sin, sign * sin, cos];
  }

  toPhoto([x, y]: Point): Point {
    const [a, b, c, d] = this.axes.map((value) => (value * this.size) / 2);
    return [a * x + b * y + this.centre[0], c * x + d * y + this.centre[1]];
  }

  fromPhoto(point: Point): Point {
    const [[a, b, c, d], [x, y]] = [this.axes, point.map((value, n) => (2 * (value - this.centre[n])) / this.size)];
    return [a * x + c * y, b * x + d * y];
  }

  /** How far the point is from the centre, along the axis on which it is further. */
  offCentre(point: Point): number {
    return Math.max(...this.fromPhoto(point).map(Math.abs));
  }

  /** Where the wrist and the fingertips of its hand are. */
  ends(): Point[] {
    return [this.toPhoto([0, -C.CROP_END]), this.toPhoto([0, C.CROP_END])];
  }

  with(changes: Partial<Pick<Crop, "size" | "mirrored" | "tinted" | "border">>): Crop {
    return Object.assign(new Crop(this.centre, this.size), this, changes);
  }

  flipped(): Crop {
    return this.with({ mirrored: !this.mirrored });
  }
}
