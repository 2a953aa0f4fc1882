"""`herit reference` and `--reference`, against a server on loopback."""

import json
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace
from publisher import Publisher, layouts, md5, tar, write_sources
from score_files import TRAITS, read

import herit as library
from herit.io.published import registry

EUR, WEIGHTS = "eur_w_ld_chr.tar.gz", "1000G_Phase3_weights_hm3_no_MHC.tgz"
NAMES = list(registry().references)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_sources(folder)
    return folder


@pytest.fixture(scope="module")
def members(sources):
    return layouts(sources)


@pytest.fixture(scope="module")
def archives(sources, members):
    packed = {name: tar(own) for name, own in members.items()}
    return packed | {"hm3_no_MHC.list.txt": (sources / "ids").read_bytes()}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "the cache"


@pytest.fixture
def server(herit, archives, cache, monkeypatch):
    """The mirror. Checksums that the registry pins become those of the tiny archives."""
    publisher = Publisher(archives)

    def publish(file, content):
        publisher.files[file] = content
        for key, archive in registry().archives.items():
            if archive.file == file and archive.md5:
                monkeypatch.setitem(registry().archives, key, replace(archive, md5=md5(content)))

    for file, content in archives.items():
        publish(file, content)
    publisher.publish = publish
    monkeypatch.setenv("HERIT_MIRROR", publisher.url)
    monkeypatch.setenv("HERIT_CACHE", str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=publisher.serve_forever, args=(0.005,)).start()
    yield publisher
    publisher.shutdown()
    publisher.server_close()


@pytest.fixture
def get(herit, server):
    return lambda *names, status=0: herit("reference", "get", *names, status=status, out=None)


def fetched():
    return [row["name"] for row in library.list_references().rows("references") if row["fetched"]]


def contents(cache):
    return sorted(path.name for path in cache.iterdir())


def test_every_reference_is_fetched_with_one_download_of_each_archive(herit, get, server, archives):
    assert "eur-baseline-ld" in herit("reference", "list", out=None).stdout
    assert fetched() == server.requests == []
    assert "doi:10.5281/zenodo.10515792" in get(*NAMES).stderr
    get(*NAMES)
    assert fetched() == NAMES
    assert sorted(name for name in server.requests if name != "10515792") == sorted(archives)


@pytest.mark.parametrize("name", ["eur", "eas", "eur-hg38"])
def test_plain_scores_give_the_fits_of_their_files(herit, get, server, sources, name):
    get(name)
    server.requests.clear()
    weights = "plain." if name == "eur" else "w."
    files = ("--ref-ld-chr", sources / "plain.", "--w-ld-chr", sources / weights)
    named = herit("rg", *TRAITS, "--reference", name).fits
    for fit, expected in zip(named, herit("rg", *TRAITS, *files).fits, strict=True):
        key = "rg" if fit.get("rg") is not None else "h2"
        assert fit[key] == pytest.approx(expected[key], rel=1e-4)
    alone = herit("ldsc", TRAITS[0], "--reference", name, out="h2").fits[0]
    in_python = library.ldsc(TRAITS[0], library.published_reference(name).ld).fits[0]
    assert (alone["model"], alone["h2"]) == ("gcta", pytest.approx(in_python.h2))
    assert server.requests == []


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("baseline-ld")])
def test_baseline_scores_stand_for_the_five_flags(herit, get, sources, name):
    get(name)
    files = ("--ref-ld-chr", sources / "ld.", "--w-ld-chr", sources / "w.", "--overlap-annot")
    expected = herit("ldsc", TRAITS[0], *files, "--frqfile-chr", sources / "panel.").fits[0]
    fit = herit("ldsc", TRAITS[0], "--reference", name).fits[0]
    assert fit["components"] == expected["components"]
    assert fit["components"][1]["enrichment"] is not None


def test_compare_ranks_models_on_scores(herit, get):
    get("eur-baseline-ld")
    fits = herit("compare", TRAITS[0], "--reference", "eur-baseline-ld").fits
    assert {"gcta", "baseline"} <= {fit["model"] for fit in fits}


@pytest.mark.parametrize("name", ["eur-panel-annot", "eur-hg38-panel-annot", "eas-panel-annot"])
def test_a_panel_brings_its_annotations_and_regression_snps(herit, get, sources, name):
    get(name)
    fit = ("sumher", TRAITS[0], "--model", "baseline", "--chr", "1-6")
    files = ("--bfile", sources / "panel.@", "--annot", sources / "ld.@.annot.gz")
    expected = herit(*fit, *files, "--regression-snps", sources / "ids").fits[0]
    found = herit(*fit, "--reference", name).fits[0]
    assert (found["n_snps"], found["h2"]) == (expected["n_snps"], expected["h2"])


def test_a_users_scores_follow_and_a_users_list_replaces(herit, get, sources, tmp_path):
    get("eur", "eur-panel")
    bed, own = tmp_path / "mine.bed", tmp_path / "mine.@"
    bed.write_text("".join(f"{chrom}\t0\t3000000\n" for chrom in range(1, 23)))
    herit("ldscore", "--reference", "eur-panel", "--annot", bed, out=own)
    hapmap3 = (sources / "ids").read_text().split()
    assert set(read(tmp_path / "mine.1.l2.ldscore.gz")["SNP"]) < set(hapmap3)
    fit = herit("ldsc", TRAITS[0], "--reference", "eur", "--ref-ld-chr", own).fits[0]
    assert [part["name"] for part in fit["components"]] == ["base", "mine"]
    (some := tmp_path / "some").write_text("\n".join(hapmap3[:500]))
    herit("tagging", "--reference", "eur-panel", "--model", "gcta", "--regression-snps", some)
    assert library.open_tagging(tmp_path / "out").snps.height == 500


def test_screen_takes_a_panel(herit, get, sources):
    get("eur-panel")
    test = ("screen", TRAITS[0], "--model", "gcta", "--candidates", sources / "ld.@.annot.gz")
    test += ("--chr", "1-6")
    files = ("--bfile", sources / "panel.@", "--regression-snps", sources / "ids")
    expected = herit(*test, *files).json["candidates"]
    assert herit(*test, "--reference", "eur-panel").json["candidates"] == expected


def test_screen_takes_scores(herit, get, sources, tmp_path):
    get("eur-baseline-ld")
    (cells := tmp_path / "cells.ldcts").write_text(f"cell\t{sources}/w.\n")
    test = ("screen", TRAITS[0], "--ref-ld-chr-cts", cells)
    files = ("--ref-ld-chr", sources / "ld.", "--w-ld-chr", sources / "w.")
    (expected,) = herit(*test, *files).json["candidates"]
    (found,) = herit(*test, "--reference", "eur-baseline-ld").json["candidates"]
    assert found["p"] == pytest.approx(expected["p"])


def test_rg_takes_a_panel(herit, get, sources):
    get("eur-panel")
    test = ("rg", *TRAITS, "--chr", "1-6")
    files = ("--bfile", sources / "panel.@", "--regression-snps", sources / "ids")
    assert herit(*test, "--reference", "eur-panel").fits == herit(*test, *files).fits


def test_sumstats_keeps_the_hapmap3_snps(herit, get, sources):
    get("eur")
    kept = read(herit("sumstats", TRAITS[0], "--reference", "eur").file(".sumstats.gz"))["SNP"]
    assert len(kept) > 1000
    assert set(kept) <= set((sources / "ids").read_text().split())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("ldsc", TRAITS[0], "--reference", "eas"), "`herit reference get eas`"),
        (("ldsc", TRAITS[0], "--reference", "europe"), "Choose from eur, eur-baseline-ld"),
        (("sumher", TRAITS[0], "--reference", "eur", "--tagging", "t"), "eur and --tagging both"),
        (("tagging", "--model", "gcta", "--reference", "eur"), "panel from `herit reference list`"),
    ],
)
def test_a_reference_that_does_not_suit_is_refused_offline(herit, get, server, command, message):
    get("eur")
    assert message in herit(*command, status=2).stderr
    assert server.requests == [EUR]


@pytest.mark.parametrize("fault", ["cut short", "MD5 checksum", "cannot be reached", "404"])
def test_a_failed_download_leaves_the_cache_usable(herit, get, server, cache, monkeypatch, fault):
    get("eur")
    with socket.socket() as closed, monkeypatch.context() as broken:
        closed.bind(("127.0.0.1", 0))
        if fault == "cannot be reached":
            broken.setenv("HERIT_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        elif fault == "cut short":
            broken.setattr(server, "cut", {WEIGHTS})
        else:
            broken.setitem(server.sent, WEIGHTS, None if fault == "404" else b"another file")
        assert fault in get("eur-baseline-ld", status=2).stderr
    assert fetched() == ["eur"]
    assert set(contents(cache)) <= {"eur_w_ld_chr", "eur_baselineLD_v2_2"}
    herit("ldsc", TRAITS[0], "--reference", "eur")
    get("eur-baseline-ld")
    assert fetched() == ["eur", "eur-baseline-ld"]
    assert server.requests.count("1000G_Phase3_baselineLD_v2.2_ldscores.tgz") == 1


def test_a_checksum_that_is_not_pinned_comes_from_the_record(get, server):
    file = "1000G_Phase3_EAS_plinkfiles.tgz"
    server.sent = {"10515792": b"<html>Sign in</html>"}
    assert "gives no checksum" in get("eas-panel", status=2).stderr
    server.sent = {file: server.files["1000G_Phase3_plinkfiles.tgz"]}
    assert "MD5 checksum" in get("eas-panel", status=2).stderr
    other_form = {"files": [{"filename": file, "checksum": md5(server.files[file])}]}
    server.sent = {"10515792": json.dumps(other_form).encode()}
    get("eas-panel")


def special(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return {name: info}


def test_only_the_wanted_regular_files_are_unpacked(get, server, members, cache, tmp_path):
    own = dict(members[EUR])
    extra = {"../../../up": b"x", str(tmp_path / "absolute"): b"x"}
    extra |= special("link", tarfile.SYMTYPE, str(tmp_path)) | {"link/through": b"x"}
    extra |= special("pipe", tarfile.FIFOTYPE) | {"eur_w_ld_chr/old/1.l2.M_5_50": b"stray"}
    first, second = own["eur_w_ld_chr/1.l2.M_5_50"], own.pop("eur_w_ld_chr/2.l2.M_5_50")
    server.publish(EUR, tar(own | special("eur_w_ld_chr/2.l2.M_5_50", tarfile.SYMTYPE, "1")))
    assert "lacks 1 file (2.l2.M_5_50)" in get("eur", status=2).stderr
    server.publish(EUR, b"no archive")
    assert "cannot be unpacked" in get("eur", status=2).stderr
    assert contents(cache) == []
    server.publish(EUR, tar(own | extra | {"../../../2.l2.M_5_50": second}))
    get("eur")
    assert (contents(tmp_path), contents(cache)) == ([cache.name], ["eur_w_ld_chr"])
    assert len(contents(cache / "eur_w_ld_chr")) == 45
    assert (cache / "eur_w_ld_chr" / "1.l2.M_5_50").read_bytes() == first


def test_lost_files_are_fetched_again_and_a_killed_runs_are_removed(herit, get, cache):
    get("eur")
    (cache / "eur_w_ld_chr" / "7.l2.ldscore.gz").unlink()
    (cache / ".eur_w_ld_chr.partial-abc" / "unpacked").mkdir(parents=True)
    assert "lost files" in herit("ldsc", TRAITS[0], "--reference", "eur", status=2).stderr
    get("eur")
    assert (fetched(), contents(cache)) == (["eur"], ["eur_w_ld_chr"])


def test_runs_at_once_share_one_download(server):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(library.get_reference, ["eur"] * 4))
    assert (fetched(), server.requests) == (["eur"], [EUR])


def test_progress_counts_bytes_and_ends_once(server, monkeypatch):
    monkeypatch.setattr("herit.io.download.CHUNK_BYTES", 4096)
    calls = []
    library.get_reference("eur", run=library.Run(progress=lambda *call: calls.append(call)))
    size = len(server.files[EUR])
    done = [done for label, done, total in calls if (label, total) == (f"Downloading {EUR}", size)]
    assert done == [*range(4096, size, 4096), size]


@pytest.mark.parametrize(("name", "message"), [("file", "cannot be stored"), ("a@b", "has an @")])
def test_a_cache_that_cannot_be_used_is_named(get, tmp_path, monkeypatch, name, message):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HERIT_CACHE", str(tmp_path / name))
    assert message in get("eur", status=2).stderr
