"""The sizes beyond which a request is refused at once, rather than running out of memory."""

MOST_DIMENSIONS = 8
MOST_ROWS = 20_000_000
# Transitions times coordinates, where paths are imputed.
MOST_IMPUTED = 1_000_000
MOST_PARAMETERS = 2500
MOST_RUNGS = 24
MOST_LAGS = 12
MOST_CHAINS = 256
# Numbers in any one array that is kept or returned: 2 GB of them.
MOST_VALUES = 250_000_000


def check_size(what: str, count: float, most: int, advice: str) -> None:
    if count > most:
        raise ValueError(f"{what} would be {count:,.0f}, and the limit is {most:,}. {advice}")
