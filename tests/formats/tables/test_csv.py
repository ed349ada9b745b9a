import csv
import gzip
import io
import pickle
import random

import numpy as np
import pytest

import headrace as hr

# More than the megabyte that types are taken from.
PAD, MANY = "x" * 200, 6000


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def rows(*args, **kwargs):
    return list(hr.CsvDataset(*args, **kwargs))


def column(name, *args, **kwargs):
    return [row[name] for row in hr.CsvDataset(*args, **kwargs)]


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_spreadsheets_file_has_a_clean_header_and_keeps_its_words(write, delimiter):
    text = '\ufeffid@note\r\n1@"a, b\r\nc"\r\n2@NA\r\n3@null\r\n'.replace("@", delimiter)
    assert rows(write(text)) == [
        {"id": 1, "note": "a, b\r\nc"},
        {"id": 2, "note": "NA"},
        {"id": 3, "note": "null"},
    ]


@pytest.mark.parametrize("index", [False, True])
def test_an_empty_number_takes_its_default_or_names_its_line_and_column(write, index):
    path = write('note,size\n"two\nlines",1\n\nlast,\n')
    with pytest.raises(
        hr.DataError, match=r"table.csv, line 5: column 'size' is empty.*record_def"
    ):
        list(hr.CsvDataset(path, index=index).shuffle(10))
    assert column("size", path, {"size": -1}) == [1, -1]
    assert column("size", path, {"size": None}) == [1, None]
    np.testing.assert_equal(column("size", path, np.nan), [1.0, np.nan])


def test_batches_are_typed_arrays(write):
    path = write("i,f,b,s,u\n1,1.5,TRUE,a,18446744073709551615\n-2, 2 ,false,,1\n")
    (batch,) = hr.CsvDataset(path).batch(2)
    assert [array.dtype for array in batch.values()] == ["int64", "float64", bool, object, "uint64"]
    values = [[1, -2], [1.5, 2], [True, False], ["a", ""], [2**64 - 1, 1]]
    assert [array.tolist() for array in batch.values()] == values
    (batch,) = hr.CsvDataset(path, [np.int8, np.float32(0)], select_cols=[0, "f"]).batch(2)
    assert {name: array.dtype for name, array in batch.items()} == {"i": "int8", "f": "float32"}
    assert list(rows(path, exclude_cols=["f", 4])[0]) == ["i", "b", "s"]


@pytest.mark.parametrize(
    "cells",
    [["007", "12"], ["1", "9" * 25], ["0.5", str(2**53 + 1)], ["Nan", "Inf"], ["-1", str(2**63)]],
)
def test_what_a_number_would_change_stays_text(write, cells):
    assert column("x", write("\n".join(["x", *cells]))) == cells


@pytest.mark.parametrize(
    ("usual", "late", "problem"),
    [
        ("1", "1.5", "is not int64.*float"),
        ("1", "007", "would lose digits.*str"),
        ("1", "9" * 20, "does not fit"),
        ("1", "NA", "is not int64.*na_value='NA'"),
        ("0.5", str(2**53 + 1), "would lose digits"),
        ("0.5", "1e999", "does not fit"),
        ("0.5", '"1,5"', "is not float64.*decimal=','"),
    ],
)
def test_a_type_never_changes_partway(write, usual, late, problem):
    path = write("x,pad\n" + f"{usual},{PAD}\n" * MANY + f"{late},a\n{usual},b\n")
    with pytest.raises(hr.DataError, match=f"line {MANY + 2}: column 'x' holds .*{problem}"):
        list(hr.CsvDataset(path).batch(1000))
    last = hr.CsvDataset(path)[MANY + 1]
    assert last == {"x": float(usual), "pad": "b"}


@pytest.mark.parametrize("cell", ["$5", "5%", "(5.0)", "5-", "\u22125", "\uff15"])
def test_a_number_with_a_symbol_is_text_only_on_request(write, cell):
    with pytest.raises(hr.DataError, match=r"'x' holds .* a symbol.*str"):
        rows(write(f"x\n1\n{cell}\n"))
    assert column("x", write(f"x\n1\n{cell}\n"), str) == ["1", cell]


def test_one_slip_does_not_turn_numbers_into_text(write):
    iterator = iter(hr.CsvDataset(write("x\n" + "1\n" * 20 + "l2\n3\n")))
    assert [next(iterator)["x"] for _ in range(20)] == [1] * 20
    with pytest.raises(hr.DataError, match="line 22: column 'x' holds 'l2'"):
        next(iterator)
    assert list(iterator) == [{"x": 3}]


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("Sales\n\na,b\n1234,2.5\n", "title.*skip_rows=2", {"skip_rows": 2}),
        ("Sales;\na;b\n1234;2.5\n", "title.*skip_rows=1", {"skip_rows": 1}),
        ("a;b\n1234;2,5\n", "'b' holds '2,5'.*decimal=','", {"decimal": ","}),
        (
            'a,b\n"1,234",2.5\n',
            "decimal=','.*thousands=','|thousands=','.*decimal",
            {"thousands": ","},
        ),
        ("a;b\n1.234,0;2,5\n", "decimal=',' and thousands='.'", {"decimal": ",", "thousands": "."}),
        ("1234,2.5\n", "looks like data.*header=False", {"column_names": ["a", "b"]}),
        ("a,a\n1234,2.5\n", "'a' twice", {"column_names": ["a", "b"], "header": True}),
        ("a,b\n,\n1234,2.5\n,\n", "line 2: every cell.*skip_empty_rows", {"skip_empty_rows": True}),
        ("a    b\n1234 2.5\n", "spaces.*field_delim", {"field_delim": "  "}),
        ("a,b\n1234,2.5\n".encode("utf-16-le"), "encoding=", {"encoding": "utf-16-le"}),
    ],
)
def test_a_doubtful_file_names_its_cause_and_the_remedy_works(write, text, message, remedy):
    with pytest.raises(hr.DataError, match=message):
        rows(write(text))
    assert rows(write(text), **remedy) == [{"a": 1234, "b": 2.5}]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\r1,x\r",
        "\na,b\n\n1,x\n  \n",
        "a,b,\n1,x,\n",
        "a,b\n1,x,\n",
        'a, b\n1, "x"\n',
        'a, b\n1,"x"\n',
        '"a","b"\n"1","x"',
        "sep=;\na;b\n1;x\n",
        "a,b\n1,x\n".encode("utf-16"),
        gzip.compress(b"a,b\n1,x\n"),
    ],
)
def test_ways_of_saving_make_no_difference(write, text):
    assert rows(write(text)) == [{"a": 1, "b": "x"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"1", "has 1 cells, not 2"),
        (b"1,x,y", "has 3 cells, not 2"),
        (b'1,"x"y', "follows the closing quote"),
        (b'1,"x', "never closed"),
        (b"a,b", "header is repeated"),
        (b"1,caf\xe9", "not UTF-8.*encoding="),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bad_row_is_an_error_after_the_rows_before_it(write, line, message, pack):
    iterator = iter(hr.CsvDataset(write(pack(b"a,b\n1,x\n2,y\n" + line + b"\n3,z\n"))))
    assert [next(iterator)["a"], next(iterator)["a"]] == [1, 2]
    with pytest.raises(hr.DataError, match=f"table.csv, line 4: .*{message}"):
        next(iterator)


def test_files_are_matched_by_column_name(write):
    paths = [
        write(text, f"{n}.csv") for n, text in enumerate(["a,b\n", "", "a,b\n1,2\n", "b,a\n4,3\n"])
    ]
    assert rows(paths) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    shuffled = hr.Dataset.from_tensor_slices([str(path) for path in paths[2:]]).shuffle(seed=1)
    assert sorted(column("a", shuffled)) == [1, 3]
    paths.append(write("a,c\n5,6\n", "other.csv"))
    with pytest.raises(hr.DataError, match=r"other\.csv.*columns are 'a', 'c'"):
        rows(paths)
    assert column("a", paths, columns="a") == [1, 3, 5]
    with pytest.raises(KeyError, match=r"no column 'A'.*'a', 'b'"):
        rows(paths, columns=["A"])


def test_random_tables_match_the_csv_module_in_order_and_by_position(write):
    rng = random.Random(0)
    for number in range(25):
        delimiter, quoting = rng.choice(",;\t"), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        table = [
            {
                "text": "".join(rng.choices('ab é猫,;\t"\r\n', k=rng.choice([0, 3, 900]))),
                "int": rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64),
                "float": rng.uniform(-1, 1) * 10.0 ** rng.randint(-300, 300),
            }
            for _ in range(rng.randint(1, 60))
        ]
        text = io.StringIO()
        writer = csv.DictWriter(text, list(table[0]), delimiter=delimiter, quoting=quoting)
        writer.writeheader()
        writer.writerows(table)
        dataset = hr.CsvDataset(write(text.getvalue(), f"{number}.csv"))
        assert list(dataset) == table
        order = hr.Dataset.range(len(table)).shuffle(seed=1)
        assert list(dataset.shuffle(seed=1)) == [table[position] for position in order]


def test_short_decimals_are_rounded_as_python_rounds_them(write):
    rng = random.Random(0)
    cells = [
        f"{rng.uniform(-1, 1) * 10 ** rng.randrange(9):.{rng.randrange(12)}f}" for _ in range(5000)
    ]
    (batch,) = hr.CsvDataset(write("\n".join(["x", *cells]))).batch(len(cells))
    assert batch["x"].tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_a_pickled_dataset_resumes(write):
    dataset = hr.CsvDataset(write("x\n" + "\n".join(map(str, range(50)))), np.float32)
    iterator = iter(dataset)
    next(iterator)
    resumed = iter(pickle.loads(pickle.dumps(dataset)))
    resumed.load_state_dict(iterator.state_dict())
    assert [row["x"] for row in resumed] == list(range(1, 50))


def test_decode_csv_reads_records_and_batches():
    defaults = [np.int32, [0.5], "none", np.array([], np.float32)]
    cells = hr.io.decode_csv(b'007,,"a,""b""",2\n', defaults)
    assert cells == (7, 0.5, 'a,"b"', 2)
    assert (cells[0].dtype, cells[3].dtype) == ("int32", "float32")
    numbers, words = hr.io.decode_csv(np.array(["1;a", "?;b"], object), [9, str], ";", na_value="?")
    assert (numbers.tolist(), words.tolist()) == ([1, 9], ["a", "b"])
    assert hr.io.decode_csv("1,x,3,y", [int, int], select_cols=[0, 2]) == (1, 3)
    with pytest.raises(hr.DataError, match="has 3 cells, not 2"):
        hr.io.decode_csv("1,2,3", [int, int])


def test_real_files_match_the_csv_module(samples):
    arguments = {
        "test_latin1.csv": {"encoding": "cp1252"},
        "avengers.csv": {"encoding": "cp1252"},
        "test_utf16_little.csv": {"encoding": "utf-16"},
        "Datagov_FY10_EDU_recp_by_State.csv": {"skip_rows": 2},
    }
    paths = [path for path in (samples / "corpus").rglob("*.[ct]sv*") if path.is_file()]
    assert len(paths) > 20
    for path in paths:
        options = arguments.get(path.name, {})
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding=options.get("encoding", "utf-8-sig"), newline="") as file:
            reader = csv.reader(file, delimiter="\t" if path.suffix == ".tsv" else ",")
            header, *expected = list(reader)[options.get("skip_rows", 0) :]
        found = rows(path, str, **options)
        kept = [at for at, name in enumerate(header) if name or any(row[at] for row in expected)]
        assert list(found[0]) == [header[at].strip() or f"column_{at}" for at in kept], path
        assert [list(row.values()) for row in found] == [
            [row[at] for at in kept] for row in expected
        ]


SPOKEN = {10: '"Come in, she said.', 60: 'And shut the door."', 70: 'a "so-called" door'}


@pytest.mark.parametrize("quoted", [SPOKEN, {10: '"Never closed'}, {5: '"Yes," he said.'}])
@pytest.mark.parametrize("index", [False, True])
def test_quotes_in_a_tsv_that_enclose_nothing_are_text(write, quoted, index):
    texts = [quoted.get(row, f"sentence {row}") for row in range(100)]
    path = write("path\ttext\tvotes\n" + "".join(f"a.mp3\t{text}\t1\n" for text in texts))
    assert column("text", path, index=index) == texts


@pytest.mark.parametrize("delimiter", ",\t")
def test_quotes_that_join_whole_rows_are_an_error_wherever_they_are(write, delimiter):
    texts = [PAD] * MANY + ['"Come in.', "Sit.", 'Shut the door."', "end"]
    path = write("n@text\n".replace("@", delimiter) + "".join(f"1{delimiter}{t}\n" for t in texts))
    with pytest.raises(hr.DataError, match=f"line {MANY + 2}: quotes join.*use_quote_delim=False"):
        rows(path)
    assert column("text", path, use_quote_delim=False) == texts
    assert len(rows(path, use_quote_delim=True)) == MANY + 2


@pytest.mark.parametrize(
    ("delimiter", "text"),
    [(",", "Hi\nyes, sure"), (",", "one\ntwo"), ("\t", "def f():\n\treturn 1"), (",", "a\nb,c")],
)
def test_a_cell_of_several_lines_is_not_taken_for_rows(write, delimiter, text):
    assert column("text", write(f'n{delimiter}text\n1{delimiter}"{text}"\n')) == [text]


def test_backslashes_escape_quotes_as_spark_writes_them(write):
    texts = ['say "hi", then go', '"', "C:\\dir, \\", "two\nlines", 'ends in "this"']
    cells = ['"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"' for text in texts]
    lines = "".join(f"{number},{cell}\n" for number, cell in enumerate(cells))
    assert column("text", write("n,text\n" + lines)) == texts
    late = write("n,text\n" + f"0,{PAD}\n" * MANY + lines)
    with pytest.raises(hr.DataError, match="escapechar="):
        rows(late)
    assert column("text", late, escapechar="\\")[MANY:] == texts
    assert column("text", write('n,text\n1,"C:\\"\n2,"a\\\\b"\n')) == ["C:\\", "a\\\\b"]


@pytest.mark.parametrize(
    "line",
    [
        "{0}.jpg,{1}",
        "images/{1}/x{0}.png,a photo",
        "{1}\tthis is message number {0} of many",
        "https://example.com/{1}?{0},some words",
        "2024-01-1{0},{1}{1}{0}x",
        "9f86d08{0}4c7d65,words",
        "Is this {1}?\tC'est le {1} ?",
    ],
)
def test_a_first_row_like_the_others_is_no_header(write, line):
    path = write("".join(line.format(n, ["cat", "dog"][n % 2]) + "\n" for n in range(8)))
    with pytest.raises(hr.DataError, match=r"looks like data.*header=False"):
        rows(path)
    assert len(rows(path, header=False)) == 8


@pytest.mark.parametrize(
    "text",
    [
        "path,label\n0.jpg,cat\n1.jpg,dog\n2.jpg,cat\n",
        "word,count\nword,5\nword,6\n",
        "sentence1,sentence2\nHe ran off.,She ran off.\n",
        "id1,id2\nu12,u13\nu14,u15\n",
        "file.name,Is it good?\na.png,Yes\n",
    ],
)
def test_a_header_above_text_is_accepted(write, text):
    assert list(rows(write(text))[0]) == text.split("\n")[0].split(",")
