// By kind of job: its title, and how its result is shown.

import { showAnonymized, showSearch } from "./anonymize.js";
import { showCheck, showHeatmap, showLocationMap } from "./heatmap.js";
import { showRisk } from "./risk.js";
import { showPrivateSynthesis, showSynthesis } from "./synthesis.js";
import { showTables } from "./tables.js";
import { showTracks, showTracksQuality } from "./tracks.js";

export const RESULTS = {
  risk: { title: "Re-identification risk", show: showRisk },
  recipe_search: { title: "Recipes compared", show: showSearch },
  anonymize: { title: "Anonymised file", show: showAnonymized },
  synthesis: { title: "Synthetic data", show: showSynthesis },
  dp_synthesis: { title: "Private synthetic data", show: showPrivateSynthesis },
  tables: { title: "Set of tables", show: showTables },
  heatmap: { title: "Heat map", show: showHeatmap },
  heatmap_check: { title: "Check of the points", show: showCheck },
  location_map: { title: "Map of the reports", show: showLocationMap },
  tracks: { title: "Synthetic tracks", show: showTracks },
  tracks_quality: { title: "Synthetic and real tracks", show: showTracksQuality },
};
