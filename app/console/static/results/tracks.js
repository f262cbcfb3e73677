import { note, notes } from "../lib/dom.js";
import { cost, number } from "../lib/format.js";
import { figures } from "../lib/tables.js";

export const showTracks = ({ result }) => [
  note("These tracks are differentially private. The report shows them on a map.", "good"),
  figures(
    [number(result.tracks), "tracks"],
    [number(result.points), "points"],
    [cost(result.charged), "charged"],
  ),
  notes(result.notes),
];
