/** Wires the page together. */

import { showBanner } from "./banner.js";
import { wireClosing } from "./closing.js";
import { wireControls } from "./controls.js";
import { Link } from "./link.js";
import { Marks } from "./marks.js";
import { showNearness } from "./nearness.js";
import { Opening } from "./opening.js";
import { Pictures } from "./pictures.js";
import { Sound } from "./sound.js";

const link = new Link();
const pictures = new Pictures(link, new Marks(link));
const sound = new Sound();
link.listen((panel) => {
  const warning = showNearness(panel);
  showBanner(panel, warning);
  sound.update(panel, warning);
});
wireControls(link);
wireClosing(link);
new Opening();

// The 3-D library is most of the page's weight, so the state and the picture come first.
let modelIsWanted = false;
link.listen((panel) => {
  if (modelIsWanted || !(panel?.case && pictures.slice)) return;
  modelIsWanted = true;
  import("./model.js").then(({ ModelView }) => new ModelView(link, pictures));
});
link.start();
