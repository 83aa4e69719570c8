/** The meshes on the picture, and the 3D view. */
import * as three from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import type { Hand } from "../src/index.js";

const NEAR_M = 0.02;
const APART_M = 0.17;

class View {
  readonly camera = new three.PerspectiveCamera(30, 1, NEAR_M, 100);
  protected readonly renderer: three.WebGLRenderer;
  protected readonly hands = new three.Group().rotateX(Math.PI); // Our y is down, and our z forward.
  private readonly scene = new three.Scene().add(this.hands, this.camera, new three.AmbientLight("white", 1.4));
  private readonly material = new three.MeshLambertMaterial({ vertexColors: true, side: three.DoubleSide });

  constructor(canvas: HTMLCanvasElement) {
    this.renderer = new three.WebGLRenderer({ canvas, alpha: true, antialias: true });
    this.renderer.outputColorSpace = three.LinearSRGBColorSpace; // The colours are sRGB already.
    const light = new three.DirectionalLight("white", 1.8);
    light.position.set(0.3, 0.4, 1);
    this.camera.add(light, light.target);
  }

  protected meshesOf(hands: Hand[]): three.Mesh[] {
    for (const mesh of this.hands.children) (mesh as three.Mesh).geometry.dispose();
    this.hands.clear();
    return hands.map((hand) => {
      const geometry = new three.BufferGeometry().setIndex(new three.BufferAttribute(hand.faces, 1));
      geometry.setAttribute("position", new three.BufferAttribute(hand.verticesM, 3));
      geometry.setAttribute("color", new three.BufferAttribute(hand.vertexColours, 3)).computeVertexNormals();
      const mesh = new three.Mesh(geometry, this.material);
      this.hands.add(mesh);
      return mesh;
    });
  }

  protected render(width: number, height: number): void {
    const canvas = this.renderer.domElement;
    if (canvas.width !== width || canvas.height !== height) this.renderer.setSize(width, height, false);
    this.renderer.render(this.scene, this.camera);
  }
}

export class Overlay extends View {
  /** `width` and `height` are the picture's, and `zoom` is the size at which it is drawn. */
  show(hands: Hand[], width: number, height: number, zoom: number): void {
    this.meshesOf(hands);
    if (hands.length) {
      const { fx, fy, cx, cy } = hands[0].camera;
      const [left, right] = [0, width].map((x) => (NEAR_M * (x - 0.5 - cx)) / fx);
      const [top, bottom] = [0, height].map((y) => (NEAR_M * (cy + 0.5 - y)) / fy);
      this.camera.projectionMatrix.makePerspective(left, right, top, bottom, NEAR_M, this.camera.far);
    }
    this.render(Math.round(zoom * width), Math.round(zoom * height));
  }
}

export class Orbit extends View {
  constructor(canvas: HTMLCanvasElement) {
    super(canvas);
    this.camera.position.set(0.26, 0.08, 0.42);
    const controls = Object.assign(new OrbitControls(this.camera, canvas), { enablePan: false, enableZoom: false });
    canvas.style.touchAction = "pan-y"; // A phone's page must still scroll.
    controls.addEventListener("change", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /** Side by side, in the order in which the picture shows them. */
  show(hands: Hand[], mirrored: boolean): void {
    const ordered = hands.toSorted((a, b) => a.keypointsPx[0] - b.keypointsPx[0]);
    for (const [n, mesh] of this.meshesOf(ordered).entries()) {
      const middle = new three.Box3().setFromArray(ordered[n].jointsM).getCenter(mesh.position);
      middle.negate().x += APART_M * (n - (hands.length - 1) / 2);
    }
    this.hands.scale.x = mirrored ? -1 : 1;
    this.draw();
  }

  private draw(): void {
    const { clientWidth, clientHeight } = this.renderer.domElement;
    this.camera.aspect = clientWidth / clientHeight;
    this.camera.zoom = Math.min(this.camera.aspect / (0.3 + 0.65 * this.hands.children.length), 1);
    this.camera.updateProjectionMatrix();
    const ratio = Math.min(devicePixelRatio, 2);
    this.render(Math.round(ratio * clientWidth), Math.round(ratio * clientHeight));
  }
}
