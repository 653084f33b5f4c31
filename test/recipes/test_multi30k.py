from recipe_runner import Recipe, short

from stpt.core.files import read_lines, read_table, write_lines


def test_a_text_model_is_trained_decoded_and_scored(shared, tmp_path):
    for split, count in (("train", 300), ("val", 8), ("test_2016_flickr", 12)):
        for language in ("en", "de"):
            lines = list(read_lines(shared / f"data/multi30k/{split}.{language}.gz"))[:count]
            write_lines(tmp_path / f"raw/{split}.{language}", ["", *lines[1:]])
    options = ["--nj", 1, "--nbpe", 200, "--inference_args", "max_tokens=5", *short("text")]
    recipe = Recipe("multi30k/stpt1", tmp_path / "recipe", *options, MULTI30K=tmp_path / "raw")
    recipe.run()
    scored = [(r["test_set"], r["utterances"]) for r in recipe.results() if r["metric"] == "bleu"]
    assert scored == [("dev", 8), ("test", 12)]
    outputs = read_table(recipe.folder / "exp/text_de/decode_text/test/text")
    assert sorted(map(int, outputs)) == list(range(1, 13))
