"""Records of runs, and the CSV files that are views of them. All that sweeps and analysis share."""

from kernelfold.files import safe_name, write_atomically
from kernelfold.protocol.columns import COLUMNS, RESERVED_COLUMNS
from kernelfold.protocol.modes import PROFMODES
from kernelfold.results.cells import plain_cell, safe_cell
from kernelfold.results.csv_out import result_rows, write_views
from kernelfold.results.record import STATUSES, Record
from kernelfold.results.store import (
    iter_records,
    load_records,
    new_sweep_id,
    read_record,
    record_path,
    save_record,
    sweep_dir,
    sweep_ids,
)

__all__ = [
    "COLUMNS",
    "PROFMODES",
    "RESERVED_COLUMNS",
    "STATUSES",
    "Record",
    "iter_records",
    "load_records",
    "new_sweep_id",
    "plain_cell",
    "read_record",
    "record_path",
    "result_rows",
    "safe_cell",
    "safe_name",
    "save_record",
    "sweep_dir",
    "sweep_ids",
    "write_atomically",
    "write_views",
]
