import numpy as np
import pytest

from sinknode.errors import InputError
from sinknode_export.links import table
from sinknode_export.links.table import read_links

ROWS = "a,x,1.5\na,y,2.5\nb,x,3.5\nb,y,4.5\nc,x,5.5\n"


@pytest.fixture
def read_text_table(tmp_path):
    def read_text_table(text, on_warning=print, **options):
        path = tmp_path / "links.csv"
        path.write_text(text)
        return read_links(path, on_warning, **options)

    return read_text_table


@pytest.mark.parametrize(
    "text",
    [
        "source,target,snr\n" + ROWS,
        "Survey of May\n\nSender;Gateway;snr\n" + ROWS.replace(",", ";").replace(".", ","),
        "snr,target,source\n" + "".join(",".join(row.split(",")[::-1]) + "\n" for row in ROWS.split()),
        "mast,hut,snr\n" + ROWS,
        "source,target,snr,remarks\n" + ROWS.replace("3.5", "3.5,in the rain"),
        ROWS.replace(",", " "),
    ],
)
def test_read_links_accepts_each_layout(read_text_table, text):
    links = read_text_table(text)
    assert (links.sources, links.targets, links.mesh) == (["a", "b", "c"], ["x", "y"], False)
    np.testing.assert_array_equal(links.to_matrix(0), [[1.5, 2.5], [3.5, 4.5], [5.5, np.nan]])


def test_read_links_reduces_repeated_pairs_to_median(read_text_table):
    assert read_text_table("source,target,snr\n" + ROWS + "a,x,100\na,x,2\na,x,\n").to_matrix(0)[0, 0] == 2


def test_read_links_drops_empty_metric(read_text_table):
    assert read_text_table("source,target,snr,rssi\n" + ROWS).metrics == ["snr"]


def test_read_links_infers_mesh_and_drops_self_links(read_text_table):
    text = "".join(f"{a} {b} 0.{a}{b}\n" for a in (1, 2, 10) for b in (1, 2, 10))
    mesh, bipartite = read_text_table(text), read_text_table(text, mesh=False)
    assert mesh.sources == mesh.targets == ["1", "2", "10"]
    assert (mesh.get_pair_mask().sum(), bipartite.get_pair_mask().sum()) == (6, 9)


def test_read_links_merges_normal_forms(read_text_table):
    links = read_text_table("source,target,snr\n" + ROWS + "\u00fc,x,1\nu\u0308,y,2\n")
    assert links.sources == ["a", "b", "c", "\u00fc"]


def test_read_links_warns_of_names_differing_in_case(read_text_table):
    warnings = []
    assert read_text_table("source,target,snr\n" + ROWS + "A,x,1\n", warnings.append).sources == [
        "A",
        "a",
        "b",
        "c",
    ]
    assert "'A' and 'a'" in warnings[0]


def test_read_links_warns_of_row_without_source(read_text_table):
    warnings = []
    links = read_text_table("source,target,snr\n" + ROWS + ",y,31\n", warnings.append)
    assert np.nanmax(links.values) == 5.5
    assert "line 7" in warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("source,target\na,x\n", "three columns"),
        ("source,target,snr\n", "0 measured links"),
        ("source,target,snr\na,x,1\n", "at least 5"),
        ("source,target,snr\n" + ROWS + "c,y,good\n", "line 7: 'good' is not a number"),
        ("source,target,snr\n" + ROWS + "c,y,1,5\n", "line 7: .*4 cells"),
        ("source,target,snr\n" + ROWS + "c,y,1e300\n", "line 7: .* too large"),
        ("source,target," + ",".join("abcdefghi") + "\n", "the limit is 8"),
        ("source,target,snr\n" + "".join(f"s{n},t{n},1\n" for n in range(2001)), "4,000,000 pairs"),
    ],
)
def test_read_links_rejects_invalid_table_and_names_cause(read_text_table, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text_table(text)


def test_read_links_rejects_too_many_values(read_text_table, monkeypatch):
    monkeypatch.setattr(table, "MAX_VALUES", 4)
    with pytest.raises(InputError, match="over 4 "):
        read_text_table("source,target,snr\n" + ROWS)


@pytest.mark.parametrize("seed", range(10))
def test_split_is_disjoint_and_keeps_every_metric_in_first_part(read_text_table, seed):
    links = read_text_table("source,target,snr,rssi\n" + ROWS + "c,y,,-80\n")
    first, second = links.split(0.5, np.random.default_rng(seed))
    assert np.array_equal(first.measured ^ second.measured, links.measured)
    assert first.measured.any(axis=0).all()
    assert second.measured.sum() == 3


def test_read_links_reads_intel_connectivity(data_dir):
    links = read_links(data_dir / "intel-lab/connectivity.txt", print)
    assert (links.mesh, links.metrics, links.get_pair_mask().sum()) == (True, ["probability"], 54 * 54)
    assert links.to_matrix(0)[1, 0] == 0.7538176770013882
