"""Saving and loading."""

import errno
import json
import os
import zipfile

import numpy as np
import pytest
from helpers import Squares, assert_same_run

import ibfast as ib
from ibfast._util import storage

X, y = ib.datasets.make_separable(8, (3, 4))


@pytest.fixture
def saved(tmp_path):
    ib.train(ib.Diagonal(2), X, y, steps=20).save(tmp_path / "run.npz")
    return tmp_path / "run.npz"


@pytest.mark.parametrize("net", [ib.FullyConnected(3, width=[2, 5]), ib.Convolutional(1)], ids=repr)
def test_round_trip(net, tmp_path):
    labels = np.where(y > 0, "ü", "a").astype(object)
    run = ib.train(net, X, labels, steps=50, keep="weights")
    run.save(tmp_path / "new" / "no suffix")
    loaded = ib.load(str(tmp_path / "new" / "no suffix"))
    assert_same_run(loaded, run)
    assert repr(loaded) == repr(run)
    np.testing.assert_equal(loaded.history, run.history)
    np.testing.assert_array_equal(loaded.predict(X), labels)


def test_a_custom_network_is_passed_again(tmp_path, saved):
    ib.train(Squares(), X, y, steps=5).save(tmp_path / "own.npz")
    with pytest.raises(ValueError, match="custom Squares; pass one as net="):
        ib.load(tmp_path / "own.npz")
    with pytest.raises(ValueError, match="the run's network is Diagonal"):
        ib.load(saved, net=Squares())


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"no space.*run\.npz"):
        ib.train(ib.Diagonal(2), X, y, steps=5).save(saved)
    assert ib.load(saved).steps == 20
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("name", "kind"), [("folder", IsADirectoryError), ("run.npz/inside", NotADirectoryError)]
)
def test_a_failed_save_names_the_path_given(saved, monkeypatch, name, kind):
    monkeypatch.chdir(saved.parent)
    os.mkdir("folder")
    with pytest.raises(kind) as caught:
        ib.load(saved).save(name)
    assert (caught.value.filename, caught.value.filename2) == (name, None)
    assert sorted(os.listdir()) == ["folder", "run.npz"]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666], ids=oct)
def test_saving_over_a_file_keeps_its_mode(saved, mode):
    saved.chmod(mode)
    with storage.replacing(saved) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
    assert saved.stat().st_mode & 0o777 == mode


def test_any_flipped_bit_in_a_header_is_damage(saved):
    storage.save(saved, "test", {"long": np.ones(3000)})  # more than zipfile reads ahead
    whole = saved.read_bytes()
    start = whole.rindex(b"\x93NUMPY")
    for bit in range(8 * start, 8 * (start + 80)):
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        saved.write_bytes(flipped)
        with pytest.raises(ValueError, match=r"run\.npz: it is damaged"):
            ib.load(saved)


def test_a_header_that_was_damaged_before_it_was_archived(saved):
    with zipfile.ZipFile(saved) as archive:
        entry = archive.read("header.npy")
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("header.npy", entry.replace(b"}", b"|", 1))
    with pytest.raises(ValueError, match=r"cannot load .*run\.npz"):
        ib.load(saved)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_truncated(saved, kept):
    saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with pytest.raises(ValueError, match=r"run\.npz: it is damaged"):
        ib.load(saved)


def test_foreign_and_newer_files(saved):
    np.savez(saved, x=X)
    with pytest.raises(ValueError, match="not saved by ibfast"):
        ib.load(saved)
    np.savez(saved, header=json.dumps({"ibfast": 99}))
    with pytest.raises(ValueError, match=r"format is 99.*upgrade"):
        ib.load(saved)
    np.savez(saved, header=np.array([{}], object))
    with pytest.raises(ValueError, match="Object arrays cannot be loaded"):
        ib.load(saved)
