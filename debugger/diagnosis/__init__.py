"""Why a region fails: the wrong side, the cause and the remedy, and the wording of all three."""
