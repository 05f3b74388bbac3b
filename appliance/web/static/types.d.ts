/** What the appliance sends. Strings marked "packed" are base 64 of little-endian 32-bit numbers. */

export type Point = number[];
/** 4x4, row by row. */
export type Matrix = number[][];

export interface Case {
  id: string;
  side: "left" | "right";
  method: string;
  opened: string;
}

export interface ClosedCase extends Case {
  /** Each crash starts another. */
  recordings: string[];
  recording_fault: string | null;
}

export interface Instrument {
  found: boolean;
  distance_mm: number | null;
  warning: boolean;
}

export interface Panel {
  state: "waiting" | "searching" | "tracking" | "held" | "lost";
  reason: string;
  error_bound_mm: number | null;
  age_s: number | null;
  instrument: Instrument | null;
  alarms: string[];
  /** Whether one of the alarms keeps pictures from guidance. */
  input_is_faulty: boolean;
  /** Null if the kidney cannot be sought in this scanner's pictures. */
  swept_by: "motor" | "hand" | null;
  case: Case | null;
  last_case: ClosedCase | null;
  methods: string[];
  clicks_mm: Point[];
  ct_to_reference: Matrix | null;
  /** The instrument, in Reference. */
  rod: Mesh | null;
  slice_age_s: number | null;
  sweep_age_s: number | null;
  /** Changes with each sweep. */
  sweep_s: number | null;
}

export interface View {
  jpeg: string;
  pixel_to_reference: Matrix;
  /** The centre of the probe's face. */
  face_mm: Point;
  /** Packed: column and row of both ends of each segment. */
  outlines: { name: string; ends: string }[];
  /** Packed likewise: where the other views cut this one. */
  crossings?: string;
  time_s?: number;
  angle_deg?: number;
  /** Once round a slice, from the marked end of the probe's face. */
  fan_mm?: Point[];
}

export interface Sweep {
  views: { slice?: View; across: View; level: View };
  /** For each slice, the row that gives a point's distance from it. */
  planes: number[][];
  reference_to_probe: Matrix;
  ends_mm: Point[][];
}

export interface Mesh {
  name: string;
  volume_ml: number;
  /** Packed. */
  points_mm: string;
  /** Packed. */
  triangles: string;
}

export interface Model {
  meshes: Mesh[];
  /** Packed: from 0 to 1 for each point of the kidney. */
  support: string | null;
}
