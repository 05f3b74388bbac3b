/** Quick high pips go on while the tip is near the tumour. A technical fault is two low notes. */

import { button, write } from "./dom.js";

/** @import { Panel } from "./types.js" */

const WARNING = { notesHz: [988, 988, 988], noteS: 0.12, everyMs: 800 };
const FAULT = { notesHz: [440, 330], noteS: 0.35, everyMs: 15_000 };
const SILENCE_MS = 60_000;
const LOUDNESS = 0.4;

export class Sound {
  /** Browsers allow no sound before a touch. @type {AudioContext | undefined} */
  #audio;
  #silentUntilMs = 0;
  #caseIsOpen = false;
  #warning = false;
  /** @type {Map<typeof WARNING, number>} */
  #playedMs = new Map();

  constructor() {
    button("sound").onclick = () => {
      const silencing = this.#allowed && !this.#silenced;
      this.#silentUntilMs = silencing ? performance.now() + SILENCE_MS : 0;
      if (!this.#allowed) this.#allow().then(() => this.#play(FAULT));
    };
    document.addEventListener("click", () => this.#allow());
  }

  /** @param {Panel | null} panel @param {boolean} warning */
  update(panel, warning) {
    if (panel) this.#caseIsOpen = Boolean(panel.case);
    // Silencing one thing must not hide a new approach to the tumour.
    if (warning && !this.#warning) this.#silentUntilMs = 0;
    this.#warning = warning;
    const faulty = !panel || panel.state === "lost" || panel.alarms.length > 0;
    if (warning) this.#repeat(WARNING);
    else if (faulty && this.#caseIsOpen) this.#repeat(FAULT);

    const leftS = Math.ceil((this.#silentUntilMs - performance.now()) / 1000);
    const words = this.#silenced ? `Silent for ${leftS} s` : "Silence 1 min";
    const control = write("sound", this.#allowed ? words : "Turn sound on");
    control.classList.toggle("needed", !this.#allowed || this.#silenced);
  }

  get #allowed() {
    return this.#audio?.state === "running";
  }

  get #silenced() {
    return performance.now() < this.#silentUntilMs;
  }

  #allow() {
    return (this.#audio ??= new AudioContext()).resume();
  }

  /** @param {typeof WARNING} tune */
  #repeat(tune) {
    const due = performance.now() >= (this.#playedMs.get(tune) ?? -Infinity) + tune.everyMs;
    if (!due || !this.#allowed || this.#silenced) return;
    this.#playedMs.set(tune, performance.now());
    this.#play(tune);
  }

  /** @param {typeof WARNING} tune */
  #play({ notesHz, noteS }) {
    const audio = this.#audio;
    if (!audio) return;
    notesHz.forEach((frequency, n) => {
      const note = new OscillatorNode(audio, { frequency, type: "triangle" });
      note.connect(new GainNode(audio, { gain: LOUDNESS })).connect(audio.destination);
      note.start(audio.currentTime + n * noteS);
      note.stop(audio.currentTime + (n + 0.7) * noteS);
    });
  }
}
