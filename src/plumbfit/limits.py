"""The sizes past which plumbfit refuses, rather than exhaust memory or time."""

from plumbfit.errors import InputError

TERMS = 5_000
CATEGORY_LEVELS = 5_000
ABSORBED_FACTORS = 20
LEVEL_SUMS = 2**29  # absorbed levels times columns, at 16 bytes each
GROUP_COLUMNS = 8
GROUP_SUMS = 2**29  # groups times columns squared, at 16 bytes each
FOLDS = 100
RESISTANT_TERMS = 500  # of Huber and quantile fits, which hold dense samples
QUANTILES = 200
EXTREME_QUANTILE = 1e-9
QUICK_TO_FACTOR = 500  # terms, past which a saved model is taken at its word
FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 50
CATEGORIES_IN_ONE_TERM = 8
POLYNOMIAL_DEGREE = 50
LINE_BYTES = 16 * 2**20
NOTE_LINES = 10_000  # one after another, below a header
MODEL_FILE_BYTES = 2 * 2**30


def check_terms(count: int) -> None:
    if count > TERMS:
        raise InputError(
            f"The model would have {count:,} or more terms; the limit is {TERMS:,}. Use fewer "
            "columns or interactions, absorb a large category as in y ~ x | firm, or pass a SciPy "
            "sparse matrix."
        )
