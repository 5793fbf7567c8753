"""Whether the finding of Peerlings et al. holds on a simulated CT cohort.

The finding on volumes is checked. That on precision and recall is printed, since it holds for only some kinds of map.
"""

from _outcome_cohorts import study_of

from tissuefate.workflows.compare import compare_probability_maps

found = compare_probability_maps(study_of("ct"))
tables = {name: table.to_dict("records") for name, table in found.tables.items()}
print(f"{len(found.study)} patients")
for row in tables["finding"]:
    print(f"{row['maps']}: precision-recall won in {row['groups_won']} groups; error halved: {row['halved']}")
    print(f"  significantly smaller absolute error: {row['smaller_absolute_error']}")
for row in tables["volume_errors"]:
    if row["group"] == "all groups":
        signed = f"{row['median_error_ml']:+.0f} [{row['q1_ml']:+.0f}, {row['q3_ml']:+.0f}]"
        print(f"{row['maps']}, {row['recipe']}: {signed} mL, absolute {row['median_absolute_error_ml']:.0f} mL")
if found.notes.quality == "failed":
    raise SystemExit("\n".join(note.text for note in found.notes.remarks))
if not all(row["halved"] for row in tables["finding"]):
    raise SystemExit("Summed probabilities no longer halve the thresholds' median volume error.")
