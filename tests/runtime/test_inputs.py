import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nbmodel.graph import NbmodelError
from nbmodel.runtime import PRESETS, compare, photos, run
from tests.samples import snapshot

ORANGE = (200, 100, 50)


def echo(declaration="float[1,3,8,8]"):
    return snapshot(f"g ({declaration} x) => (y) {{ y = Identity(x) }}")


def seen(photo, declaration="float[1,3,8,8]", preprocess="bytes"):
    return run(echo(declaration), photo, preprocess=preprocess)["y"]


def orange(size=(20, 20)):
    return Image.new("RGB", size, ORANGE)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("a.JPG", orange(), ORANGE),
        ("a.webp", orange(), ORANGE),
        ("cmyk.jpeg", orange().convert("CMYK"), ORANGE),
        ("palette.png", orange().quantize(4), ORANGE),
        ("grey.png", Image.new("L", (20, 20), 90), (90, 90, 90)),
        ("deep.png", Image.fromarray(np.full((20, 20), 90 * 257, np.uint16)), (90, 90, 90)),
        ("clear.png", Image.new("RGBA", (20, 20), (0, 0, 0, 0)), (255, 255, 255)),
    ],
)
def test_a_photo_has_its_colour_however_it_is_stored(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    assert seen(tmp_path / name)[0, :, 4, 4] == pytest.approx(colour, abs=3)


def test_a_photo_is_turned_upright(tmp_path):
    left_is_white = Image.fromarray(np.repeat(np.uint8([[255, 0]]), 16, 1).repeat(16, 0))
    exif = Image.Exif()
    exif[0x0112] = 6  # Shown a quarter turn clockwise, which brings the left side to the top.
    left_is_white.save(tmp_path / "turned.jpg", exif=exif)
    assert seen(tmp_path / "turned.jpg")[0, 0, [0, 0, 7, 7], [0, 7, 0, 7]] == pytest.approx([255, 255, 0, 0], abs=5)


def test_unreadable_images_are_named_and_counted_and_stray_files_ignored(tmp_path, monkeypatch):
    monkeypatch.setattr(photos, "MAX_PIXELS", 1000)
    (tmp_path / "more").mkdir()
    for name in ("frame10.png", "frame2.png", "more/c.PNG", ".hidden.png"):
        orange().save(tmp_path / name)
    orange((40, 40)).save(tmp_path / "huge.png")
    (tmp_path / "a.jpg").write_text("<html>")
    (tmp_path / "cut.png").write_bytes((tmp_path / "frame2.png").read_bytes()[:50])
    (tmp_path / "notes.txt").write_text("hello")
    report = compare(echo(), echo(), tmp_path)
    assert [score.name for score in report.scores] == ["frame2.png", "frame10.png", "more/c.PNG"]
    assert [skip.name for skip in report.skipped] == ["a.jpg", "cut.png", "huge.png"]
    assert "1,000 pixels, the limit" in report.skipped[2].reason
    assert (report.verdict, report.done, report.total) == ("identical", 6, 6)


@pytest.mark.parametrize(
    ("preprocess", "pixel"),
    [
        ("imagenet", (np.divide(ORANGE, 255) - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)),
        ("0..1", np.divide(ORANGE, 255)),
        ("-1..1", np.divide(ORANGE, 127.5) - 1),
        ("caffe", np.subtract(ORANGE[::-1], (103.939, 116.779, 123.68))),
        (lambda photo: np.asarray(photo.resize((8, 8))) * 2.0, np.multiply(ORANGE, 2)),
    ],
)
def test_preprocessing_computes_what_it_is_named_for(preprocess, pixel):
    assert seen(orange(), preprocess=preprocess)[0, :, 0, 0] == pytest.approx(pixel, abs=1e-4)


def test_a_hugging_face_config_gives_size_crop_and_numbers(tmp_path):
    config = {"size": {"shortest_edge": 32}, "crop_size": 16, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    framed = Image.new("RGB", (100, 100))
    framed.paste(orange((70, 70)), (15, 15))
    array = seen(framed, "float[1,3,h,w]", tmp_path / "preprocessor_config.json")
    assert array.shape == (1, 3, 16, 16)
    assert array[0, :, 0, 0] == pytest.approx((np.divide(ORANGE, 255) - 0.5) / 0.25, abs=1e-5)


def test_each_side_has_its_own_preprocessing_and_the_report_hands_it_back():
    scales = snapshot("g (float[1,3,8,8] x) => (y) { y = Div(x, k) }", k=np.float32(255))
    report = compare(echo(), scales, preprocess=("0..1", "bytes"))
    assert report.verdict == "close"
    assert report.preprocess[0] == replace(PRESETS["0..1"], size=(8, 8), layout="NCHW")
    swapped = report.preprocess[0], replace(report.preprocess[1], bgr=True)
    assert compare(echo(), scales, preprocess=swapped).verdict == "different"


@pytest.mark.parametrize(
    ("declaration", "shape"),
    [
        ("uint8[n,h,w,3]", (1, 224, 224, 3)),
        ("float16[4,1,9,12]", (4, 1, 9, 12)),
        ("float[3,10,10]", (3, 10, 10)),
        ("int32[1,8,8,4]", (1, 8, 8, 4)),
    ],
)
def test_layout_size_channels_and_type_come_from_the_input(declaration, shape):
    array = seen(orange(), declaration, None)
    assert (array.shape, array.dtype.name.replace("float32", "float")) == (shape, declaration.split("[")[0])


@pytest.mark.parametrize("inputs", [None, {"x": np.arange(192.0).reshape(1, 8, 8, 3)}])
def test_channels_last_compares_with_channels_first(inputs):
    last = snapshot("g (float[1,8,8,3] x) => (y) { y = Transpose<perm=[0,3,1,2]>(x) }")
    assert compare(last, echo(), inputs).verdict == "identical"


def test_four_channels_of_bytes_take_the_sample_photos_and_four_of_floats_do_not():
    names = [compare(model, model).scores[0].name for model in (echo("uint8[1,8,8,4]"), echo("float[1,4,8,8]"))]
    assert names == ["cat", "seeded 1"]


def test_an_npz_may_prefix_its_inputs(tmp_path):
    np.savez(tmp_path / "io.npz", **{"in:x": [1.0, 2.0], "out:y": [0]})
    assert run(echo("float[2]"), tmp_path / "io.npz")["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"z": [1, 2]}, "no input `z`"),
        ({"x": [1, 2, 3]}, "the array for it is 3"),
        ({"x": [0.5, 1]}, "would be rounded"),
        ({"x": ["a", "b"]}, "takes int64"),
        (orange(), "No input takes an image"),
        ("absent.npz", "does not exist"),
        ([], "empty"),
        (7, "not int"),
    ],
)
def test_unusable_inputs_are_refused_with_the_reason(inputs, words):
    with pytest.raises(NbmodelError, match=words):
        compare(echo("int64[2]"), echo("int64[2]"), inputs)


def test_a_damaged_or_pickled_npz_is_refused(tmp_path):
    np.savez(tmp_path / "pickled.npz", x=np.array([{}], object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "pickled.npz").read_bytes()[:40])
    for name in ("pickled.npz", "cut.npz"):
        with pytest.raises(NbmodelError, match=r"numpy\.savez"):
            run(echo("float[1]"), tmp_path / name)


def test_an_absurd_size_is_refused_before_it_is_made():
    with pytest.raises(NbmodelError, match="the limit"):
        run(echo("float[1,3,100000,100000]"))


def test_generated_values_are_valid_for_what_reads_them():
    model = snapshot(
        """g (int64[batch,n] tokens, int64[batch,n] attention_mask, int64[batch] lengths, float[1] speed, float[9] v)
        => (e, l) { t = Identity(tokens) e = Gather(table, t) l = Log(v) }""",
        table=(5, 2),
    )
    feed = compare(model, model).examples[0].feeds[0]
    assert set(feed["tokens"].ravel()) <= set(range(5))
    assert len(set(feed["tokens"].ravel())) > 2
    assert feed["attention_mask"].tolist() == [[1] * 16]
    assert feed["lengths"].tolist() == [16]
    assert min(feed["speed"].min(), feed["v"].min()) > 0


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        ({"size": {"shortest_edge": 20}}, (20, 40)),
        ({"size": {"shortest_edge": 20, "longest_edge": 30}, "do_pad": True}, (15, 30)),
        ({"size": 20, "max_size": 30}, (15, 30)),
        ({"size": {"height": 56, "width": 56}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}, (56, 112)),
        ({"size": {"height": 98, "width": 98}, "keep_aspect_ratio": True, "ensure_multiple_of": 14}, (56, 98)),
    ],
)
def test_a_hugging_face_config_keeps_a_photos_proportions(config, shape):
    assert seen(orange((100, 50)), "float[1,3,h,w]", config).shape[2:] == shape


@pytest.mark.parametrize("declaration", ["float[1,3,h,w]", "float[1,3,16,16]"])
def test_a_hugging_face_config_pads_below_the_photo(declaration):
    config = {"size": {"longest_edge": 16}, "do_pad": True, "pad_size": {"height": 16, "width": 16}}
    column = seen(orange((100, 50)), declaration, config)[0, 0, :, 0]
    assert column == pytest.approx([ORANGE[0] / 255] * 8 + [0] * 8)


def test_a_floating_point_image_runs_from_0_to_1(tmp_path):
    Image.fromarray(np.full((20, 20), 0.4, np.float32)).save(tmp_path / "a.tif")
    assert seen(tmp_path / "a.tif").mean() == 102
