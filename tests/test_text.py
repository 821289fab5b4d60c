import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from safebench.common.text import without_formulas


@given(st.lists(st.sampled_from([*'=+-@;,\t\r\n" a', ";=", ';"='])).map("".join))
def test_no_cell_is_a_formula_wherever_a_row_is_split(label):
    written = io.StringIO()
    csv.writer(written).writerow(["task", without_formulas(label), "safe"])
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(written.getvalue(), newline=""), delimiter=separator):
            assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row)
    assert without_formulas(label).replace("'", "") == label
