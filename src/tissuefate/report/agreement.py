"""The figures and table layouts of our maps against a reference."""

import pandas as pd

from ..experiments.agreement import BESIDE
from ..experiments.results import Results
from . import plots
from .document import Document
from .slices import MAPS
from .tables import listed, words

_OF_VOLUMES = {"icc": "ICC [95 % interval]", "bias_ml": "Ours minus reference, mL [limits]", "dice": "Dice [quartiles]"}
_OF_PROFILES = {"same": "Same answer", "one_borderline": "One is borderline", "opposite": "Opposite answers"}


def agreement_report(found: Results) -> Document:
    """Each table lists the study's own reading, and under it the conventional one."""

    def both(name: str) -> pd.DataFrame:
        return pd.concat([found.tables[name], found.tables.get(BESIDE + name)], ignore_index=True)

    volumes, agreement, maps, by_map = map(both, ("volumes", "volume_agreement", "maps", "map_agreement"))
    sides = ("our_ml", "Ours"), ("reference_ml", "Reference")
    figures = {
        region: plots.volumes(some, agreement, ["region", "method"], *sides)
        for region, some in (volumes.groupby("region", sort=False) if len(volumes) else ())
    }
    maps = maps.assign(map=maps["map"].map(words))
    figures["correlations"] = plots.boxes(maps, ["method"], "map", "spearman", "Spearman's correlation")
    largest = sorted(volumes.to_dict("records"), key=lambda row: -abs(row["our_ml"] - row["reference_ml"]))[:8]
    limits = agreement.rename(columns={"low_ml": "bias_ml_low", "high_ml": "bias_ml_high"})
    printed = {
        "volumes": listed(limits, ("pearson",), n="Scans", **_OF_VOLUMES),
        "largest": listed(pd.DataFrame(largest), ("person",), our_ml="Ours (mL)"),
        "profiles": listed(both("profile_agreement"), n="Scans", **_OF_PROFILES),
        "maps": listed(by_map.assign(unit=[MAPS[name][1] for name in by_map["map"]]), n="Scans"),
    }
    return Document("agreement.html", figures, printed)
