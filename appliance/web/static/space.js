/** Points and matrices. */

/** @import { Matrix, Point } from "./types.js" */

/** @param {number[]} row Of a matrix. @param {Point} point */
export function along(row, point) {
  return row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3];
}

/** @param {Matrix} aToB @param {Point} point @returns {Point} */
export function apply(aToB, point) {
  return aToB.slice(0, 3).map((row) => along(row, point));
}

/** @param {Matrix} pixelToReference */
export function pixelMm(pixelToReference) {
  return Math.hypot(...pixelToReference.map((row) => row[0]));
}

/**
 * A point's column and row, and how many pixels it lies off the picture.
 * @param {Matrix} pixelToReference Its axes are square to each other, and equally long.
 * @param {Point} point
 */
export function pixelOf(pixelToReference, point) {
  const rows = pixelToReference.slice(0, 3);
  const squareMm2 = pixelMm(pixelToReference) ** 2;
  return [0, 1, 2].map(
    (axis) => rows.reduce((sum, row, n) => sum + row[axis] * (point[n] - row[3]), 0) / squareMm2,
  );
}
