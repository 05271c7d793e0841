from gradingd.text_table import text_table


def test_columns_line_up_whatever_the_script_and_names_stay_text():
    rows = [("grade", "lot", "fruit"), ("特級", "[b]", 7), ("II", None, 1200)]
    assert text_table(rows, left_columns=2).splitlines() == [
        "grade  lot  fruit",
        "特級   [b]      7",
        "II     -     1200",
    ]
