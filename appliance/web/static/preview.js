/** An uploaded plan in 3-D, from the front: everything in grey, and what was chosen in colour. */

import { colour, structureColour } from "./dom.js";
import { Stage, paint, refill, solid } from "./stage.js";
import * as three from "./vendor/three.js";

/** @import { Mesh } from "./types.js" */

const TO_HEAD = [0, 0, 1];
const TO_FRONT = [0, 1, 0];

export class Preview {
  #stage = new Stage("preview", TO_HEAD);
  #all = new three.Group();
  #chosen = new three.Group();
  #grey = paint(colour("unseen"), 0.6);

  constructor() {
    this.#stage.scene.add(this.#all, this.#chosen);
    // Behind the chosen surfaces, which lie in the same place.
    Object.assign(this.#grey, {
      polygonOffset: true,
      polygonOffsetFactor: 4,
      polygonOffsetUnits: 4,
    });
  }

  /** @param {Mesh[]} meshes */
  showAll(meshes) {
    refill(
      this.#all,
      meshes.map((mesh) => solid(mesh, this.#grey)),
    );
    this.showChosen([]);
  }

  /** @param {Mesh[]} meshes */
  showChosen(meshes) {
    const solids = meshes.map((mesh) => {
      const one = solid(mesh, paint(structureColour(mesh.name), mesh.name === "Tumour" ? 1 : 0.65));
      return Object.assign(one, { renderOrder: 1 });
    });
    refill(this.#chosen, solids);
    this.#grey.opacity = meshes.length ? 0.25 : 0.6;
    this.#frame();
  }

  #frame() {
    const box = new three.Box3().setFromObject(this.#all).expandByObject(this.#chosen);
    this.#stage.redraw();
    if (box.isEmpty()) return this.#stage.setTags([]);
    const ball = box.getBoundingSphere(new three.Sphere());
    const toward = (/** @type {number} */ right, /** @type {number} */ up) =>
      new three.Vector3(right, 0, up).setLength(0.88 * ball.radius).add(ball.center);
    this.#stage.lookAt(ball, TO_FRONT);
    this.#stage.setTags([
      ["R", toward(1, 0)],
      ["L", toward(-1, 0)],
      ["Head", toward(0, 1)],
    ]);
  }
}
