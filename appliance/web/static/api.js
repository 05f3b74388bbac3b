/** Requests to the appliance. */

const NO_ANSWER = "the appliance did not answer; try again";

export class Refusal extends Error {
  /** @param {string} message @param {number} status 0 if nothing came back. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} method
 * @param {string} path Below /api/.
 * @param {Record<string, string | number | null>} query Empty values are left out.
 * @param {RequestInit} options
 * @returns {Promise<any>} The JSON of the answer, if it has any.
 */
export async function ask(method, path, query = {}, options = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== "");
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  let response, answer;
  try {
    response = await fetch(`api/${path}?${search}`, { method, ...options });
    const text = await response.text();
    const isJson = text && response.headers.get("Content-Type") === "application/json";
    answer = isJson ? JSON.parse(text) : null;
  } catch {
    throw new Refusal(NO_ANSWER, 0);
  }
  if (response.ok) return answer;
  throw new Refusal(answer?.detail ?? "the appliance failed; see its log", response.status);
}

/** @param {unknown} error @returns {Refusal} Any other error is a bug, and is thrown on. */
export function refusalOf(error) {
  if (error instanceof Refusal) return error;
  throw error;
}

/**
 * Start `work` once a period, for ever. It never overlaps itself, so nothing can queue up.
 * @param {number} periodMs
 * @param {(patience: RequestInit) => Promise<void>} work
 */
export async function repeat(periodMs, work, limitMs = 3000) {
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, periodMs));
    await work({ signal: AbortSignal.timeout(limitMs) }).catch((error) => {
      if (!(error instanceof Refusal)) reportError(error);
    });
    await pause;
  }
}

/** @param {string} base64 */
export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return bytes;
}

/** @param {string} base64 */
export function floatsOf(base64) {
  return new Float32Array(bytesOf(base64).buffer);
}
