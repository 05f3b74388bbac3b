/** A 3-D canvas that can be turned by hand. It draws only when asked. */

import { bytesOf, floatsOf } from "./api.js";
import { element } from "./dom.js";
import * as three from "./vendor/three.js";

/** @import { Mesh, Point } from "./types.js" */

const FIELD_DEG = 30;

export class Stage {
  scene = new three.Scene();
  #camera = new three.PerspectiveCamera(FIELD_DEG, 1, 10, 10_000);
  /** @type {three.WebGLRenderer | undefined} */
  #renderer;
  /** @type {Map<HTMLElement, three.Vector3>} */
  #tags = new Map();
  #due = false;
  #canvas;
  #orbit;

  /** @param {string} id @param {Point} up */
  constructor(id, up) {
    const canvas = (this.#canvas = element(id, HTMLCanvasElement));
    const context = canvas.getContext("webgl2", { antialias: false });
    if (context) this.#renderer = new three.WebGLRenderer({ canvas, context });
    else this.#newTag("This browser has no 3-D").style.inset = "50% auto auto 50%";
    this.#camera.up.fromArray(up);
    const lamp = new three.DirectionalLight("#fff", 2);
    lamp.position.set(300, 500, 0);
    this.scene.add(this.#camera.add(lamp), new three.HemisphereLight("#fff", "#fff", 0.9));
    this.#orbit = new three.OrbitControls(this.#camera, canvas);
    this.#orbit.enablePan = false;
    this.#orbit.addEventListener("change", () => this.redraw());
    new ResizeObserver(() => this.#resize()).observe(canvas);
  }

  /** @param {three.Sphere} ball What must be in view. @param {Point} from A direction. */
  lookAt(ball, from) {
    const distance = ball.radius / Math.tan((FIELD_DEG * Math.PI) / 360);
    this.#camera.position.fromArray(from).setLength(distance).add(ball.center);
    this.#orbit.target.copy(ball.center);
    this.#orbit.minDistance = distance / 3;
    this.#orbit.maxDistance = distance * 2;
    this.#orbit.update();
  }

  /** @param {[string, three.Vector3][]} tags Words that stay at points of the scene. */
  setTags(tags) {
    for (const tag of this.#tags.keys()) tag.remove();
    this.#tags = new Map(this.#renderer && tags.map(([words, at]) => [this.#newTag(words), at]));
  }

  redraw() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      this.#renderer?.render(this.scene, this.#camera);
      this.#canvas.style.visibility = "";
      for (const [tag, at] of this.#tags) {
        const { x, y } = at.clone().project(this.#camera);
        tag.style.inset = `${50 - 50 * y}% auto auto ${50 + 50 * x}%`;
      }
    });
  }

  /** Show nothing until the next drawing, however slow that is. */
  blank() {
    this.#canvas.style.visibility = "hidden";
    this.redraw();
  }

  /** @param {string} words */
  #newTag(words) {
    const tag = Object.assign(document.createElement("p"), {
      className: "tag",
      textContent: words,
    });
    this.#canvas.after(tag);
    return tag;
  }

  #resize() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!width || !height) return;
    this.#renderer?.setSize(width * devicePixelRatio, height * devicePixelRatio, false);
    this.#camera.aspect = width / height;
    this.#camera.zoom = Math.min(1, width / height);
    this.#camera.updateProjectionMatrix();
    this.redraw();
  }
}

/** @param {string} color */
export function paint(color, opacity = 1) {
  const transparent = opacity < 1;
  return new three.MeshLambertMaterial({ color, opacity, transparent, depthWrite: !transparent });
}

/** @param {Mesh} mesh @param {three.MeshLambertMaterial} material */
export function solid(mesh, material) {
  const geometry = new three.BufferGeometry();
  geometry.setAttribute("position", new three.BufferAttribute(floatsOf(mesh.points_mm), 3));
  geometry.setIndex(new three.BufferAttribute(new Uint32Array(bytesOf(mesh.triangles).buffer), 1));
  geometry.computeVertexNormals();
  return new three.Mesh(geometry, material);
}

/**
 * Replace a group's contents, freeing their buffers. Materials are kept, as each costs a compile.
 * @param {three.Group} group
 * @param {(three.Mesh | three.LineLoop | three.Points)[]} contents
 */
export function refill(group, contents) {
  for (const old of /** @type {three.Mesh[]} */ (group.children)) old.geometry.dispose();
  group.clear();
  for (const one of contents) group.add(one);
}
