import { note, notes } from "../lib/dom.js";

/** A result's verdict, as its report has it. Results from before 0.2.0 have no tone. */
export const verdictOf = ({ verdict, tone, findings = [] }) =>
  verdict && [note(verdict, tone), notes(findings)];
