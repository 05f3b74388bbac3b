/** The page's elements. Text only ever enters as text, never as markup. */

const MESSAGE_MS = 6000;
const STYLE = getComputedStyle(document.documentElement);
const STRUCTURE_COLOURS = new Map(
  ["Kidney", "Tumour", "Instrument"].map((name) => [name, colour(name.toLowerCase())]),
);
const OTHER_COLOUR = colour("other");
let messageTimer = 0;

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function element(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${kind.name} #${id}`);
}

/** @param {string} id */
export function button(id) {
  return element(id, HTMLButtonElement);
}

/** @param {string} id @param {string} text */
export function write(id, text) {
  const target = element(id, HTMLElement);
  if (target.textContent !== text) target.textContent = text;
  return target;
}

/** Show, for a while, why an action was refused. @param {string} text */
export function tell(text) {
  const message = write("message", text);
  message.hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), MESSAGE_MS);
}

/** @param {string} name One of the style sheet's. */
export function colour(name) {
  return STYLE.getPropertyValue(`--${name}`);
}

/** @param {string} name */
export function structureColour(name) {
  return STRUCTURE_COLOURS.get(name) ?? OTHER_COLOUR;
}
