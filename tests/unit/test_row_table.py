from sinknode.row_table import RowTable


def test_row_table_reuses_released_rows_with_their_defaults():
    table = RowTable.from_columns({"level": ("<f8", -1)})
    rows = [table.allocate_row() for _ in range(20)]
    table.rows["level"][rows] = rows
    table.release_rows([7, 3])
    assert [table.allocate_row() for _ in range(3)] == [3, 7, 20]
    assert table.rows["level"][[2, 3, 7, 19]].tolist() == [2, -1, -1, 19]
    assert table.allocated_count == 21
