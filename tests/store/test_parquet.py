import psutil
import pyarrow as pa

from lookalike.data.parsing import cells
from lookalike.store import parquet
from lookalike.store.objects import Objects


def test_stored_tables_are_read_whole_without_holding_memory_or_descriptors(tmp_path):
    objects = Objects(tmp_path)
    days = [pa.array([f"{day}-{user}|all" for user in range(1000)]) for day in range(6)]
    parts = [pa.table({"user": cells.categories(day), "tags": cells.lists(day, "|")}) for day in days]
    names = [parquet.write(objects, parts[:2]), parquet.write(objects, parts[2:])]
    allocated = pa.total_allocated_bytes()
    descriptors = psutil.Process().num_fds()
    table = parquet.read(objects, names)
    assert pa.total_allocated_bytes() <= allocated
    assert psutil.Process().num_fds() <= descriptors
    assert table.to_pylist() == pa.concat_tables(parts).to_pylist()
