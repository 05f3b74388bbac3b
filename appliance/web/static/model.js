/** The registered plan in 3-D under the probe, with the sweep's ends and the slice that is shown. */

import { ask, floatsOf, repeat } from "./api.js";
import { colour, structureColour } from "./dom.js";
import { Stage, paint, refill, solid } from "./stage.js";
import * as three from "./vendor/three.js";

/** @import { Link } from "./link.js" */
/** @import { Pictures } from "./pictures.js" */
/** @import { Matrix, Mesh, Model, Panel, Point } from "./types.js" */

/** A bedside computer may have no GPU, and guidance needs the cores more. */
const PERIOD_MS = 250;
const TO_PROBE = [0, -1, 0];
const VIEWPOINT = [-0.55, -0.3, 1];
const SEEN = new three.Color(colour("kidney"));
const UNSEEN = new three.Color(colour("unseen"));

export class ModelView {
  #stage = new Stage("model", TO_PROBE);
  #reference = new three.Group();
  #plan = new three.Group();
  #rod = new three.Group();
  #lines = new three.Group();
  #paints = {
    kidney: Object.assign(paint("#fff", 0.75), { vertexColors: true }),
    tumour: paint(structureColour("Tumour")),
    other: paint(colour("other")),
    rod: paint(structureColour("Instrument")),
    slice: new three.LineBasicMaterial({ color: "#fff" }),
    ends: new three.LineBasicMaterial({ color: "#566273" }),
    marks: new three.PointsMaterial({ color: colour("mark"), size: 6, sizeAttenuation: false }),
  };
  #fetched = "";
  #drawn = "";
  #era = -1;
  #framed = false;
  #link;
  #pictures;

  /** @param {Link} link @param {Pictures} pictures */
  constructor(link, pictures) {
    this.#link = link;
    this.#pictures = pictures;
    this.#stage.scene.add(this.#reference.add(this.#plan, this.#rod, this.#lines));
    this.#reference.matrixAutoUpdate = this.#plan.matrixAutoUpdate = this.#plan.visible = false;
    link.listen((panel) => this.#hideIfVoid(panel));
    repeat(PERIOD_MS, async (patience) => {
      if (document.hidden) return;
      await this.#fetchMeshes(patience);
      if (link.panel) this.#draw(link.panel);
    });
  }

  /** @param {Panel | null} panel */
  #hideIfVoid(panel) {
    const planIsVoid = this.#plan.visible && this.#era !== this.#link.era;
    const rodIsVoid = this.#rod.children.length > 0 && !panel?.rod;
    if (planIsVoid) this.#plan.visible = false;
    if (rodIsVoid) refill(this.#rod, []);
    if (planIsVoid || rodIsVoid) this.#stage.blank();
  }

  /** Their shape and support change once a sweep. @param {RequestInit} patience */
  async #fetchMeshes(patience) {
    const { panel, era, showing } = this.#link;
    const wanted = `${era} ${panel?.sweep_s}`;
    if (!showing || wanted === this.#fetched) return;
    /** @type {Model} */
    const { meshes, support } = await ask("GET", "page/model", {}, patience);
    refill(
      this.#plan,
      meshes.map((mesh) => this.#solid(mesh, support)),
    );
    [this.#fetched, this.#era, this.#drawn] = [wanted, era, ""];
  }

  /** @param {Mesh} mesh @param {string | null} support */
  #solid(mesh, support) {
    const { kidney, tumour, other } = this.#paints;
    if (mesh.name !== "Kidney") return solid(mesh, mesh.name === "Tumour" ? tumour : other);
    const made = solid(mesh, kidney);
    const shares = support ? floatsOf(support) : [];
    const colours = new Float32Array(made.geometry.attributes.position.array.length);
    const blend = new three.Color();
    for (let n = 0; 3 * n < colours.length; n++) {
      blend.lerpColors(UNSEEN, SEEN, shares[n] ?? 0).toArray(colours, 3 * n);
    }
    made.geometry.setAttribute("color", new three.BufferAttribute(colours, 3));
    return made;
  }

  /** @param {Panel} panel */
  #draw({ ct_to_reference: pose, rod, clicks_mm: marksMm, sweep_s: sweepS }) {
    const { sweep, slice } = this.#pictures;
    this.#plan.visible = pose !== null && this.#era === this.#link.era;
    const wanted = String([pose, rod?.points_mm, marksMm, sweep && sweepS, slice?.fan_mm]);
    if (wanted === this.#drawn) return;
    this.#drawn = wanted;
    if (pose) place(this.#plan, pose);
    if (sweep) place(this.#reference, sweep.reference_to_probe);
    refill(this.#rod, rod ? [solid(rod, this.#paints.rod)] : []);
    refill(this.#lines, [
      ...(sweep?.ends_mm ?? []).map((end) => new three.LineLoop(cloud(end), this.#paints.ends)),
      new three.LineLoop(cloud(slice?.fan_mm ?? []), this.#paints.slice),
      new three.Points(cloud(marksMm), this.#paints.marks),
    ]);
    if (slice && !this.#framed) this.#frame();
    this.#framed = Boolean(sweep && slice);
    this.#stage.redraw();
  }

  #frame() {
    this.#stage.scene.updateMatrixWorld(true);
    const ball = new three.Box3().setFromObject(this.#lines).getBoundingSphere(new three.Sphere());
    ball.radius *= 0.62; // A fan leaves most of its box empty.
    this.#stage.lookAt(ball, VIEWPOINT);
  }
}

/** @param {three.Group} group @param {Matrix} matrix */
function place(group, matrix) {
  group.matrix.fromArray(matrix.flat()).transpose();
  group.matrixWorldNeedsUpdate = true;
}

/** @param {Point[]} points */
function cloud(points) {
  const positions = new three.BufferAttribute(new Float32Array(points.flat()), 3);
  return new three.BufferGeometry().setAttribute("position", positions);
}
