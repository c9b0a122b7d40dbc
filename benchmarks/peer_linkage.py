"""Matches two CSV files with a peer, or with the few lines that a user would write.

usage: python peer_linkage.py pyjedai|splink|tfidf LEFT RIGHT OUTPUT

Both files have the same columns: `id`, a title and then others. None of the three sees a link.
"""

import sys

import pandas as pd


def pyjedai(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Blocking, pruning, TF-IDF of letter triples and a unique mapping."""
    from pyjedai.block_building import StandardBlocking
    from pyjedai.block_cleaning import BlockFiltering, BlockPurging
    from pyjedai.clustering import UniqueMappingClustering
    from pyjedai.comparison_cleaning import WeightedEdgePruning
    from pyjedai.datamodel import Data
    from pyjedai.matching import EntityMatching

    data = Data(dataset_1=left, id_column_name_1="id", dataset_2=right, id_column_name_2="id")
    blocking = StandardBlocking()
    # As an argument, either value starts a Ray cluster, which takes longer than the matching.
    blocking.disable_ray = True
    blocks = blocking.build_blocks(data, tqdm_disable=True)
    for step in (BlockPurging(), BlockFiltering(0.8), WeightedEdgePruning("EJS")):
        blocks = step.process(blocks, data, tqdm_disable=True)
    matcher = EntityMatching(
        metric="cosine",
        tokenizer="char_tokenizer",
        vectorizer="tfidf",
        qgram=3,
        similarity_threshold=0.0,
    )
    graph = matcher.predict(blocks, data, tqdm_disable=True)
    clusters = UniqueMappingClustering().process(graph, data, similarity_threshold=0.17)
    rows = pd.DataFrame([sorted(both) for both in clusters if len(both) == 2])
    ids = left["id"][rows[0]], right["id"][rows[1] - len(left)]
    return pd.DataFrame({"left": ids[0].to_numpy(), "right": ids[1].to_numpy()})


def splink(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Fellegi-Sunter by EM, over the title's words and the other short columns."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    title, *others = (name for name in left.columns[1:] if name != "description")
    database, tables = DuckDBAPI(), []
    for name, table in (("a", left), ("b", right)):
        text = table[title].str.lower().str.replace(r"[^\w ]", "", regex=True)
        table = table.mask(table == "").assign(**{title: text}, words=text.str.split())
        table["start"] = text.str[:4]
        tables.append(database.register(table, dataset_display_name=name))
    rules = [block_on(f"words[{place}]") for place in (1, 2, -1)]
    settings = SettingsCreator(
        link_type="link_only",
        unique_id_column_name="id",
        probability_two_random_records_match=0.5 / max(len(left), len(right)),
        comparisons=[
            compare.ArrayIntersectAtSizes("words", [8, 6, 5, 4, 3, 2]),
            compare.JaroWinklerAtThresholds(title, [0.9, 0.8]),
            *(compare.JaroWinklerAtThresholds(name, [0.85]) for name in others),
        ],
        blocking_rules_to_generate_predictions=rules,
    )
    linker = Linker(tables, settings)
    linker.training.estimate_u_using_random_sampling(max_pairs=5e4, seed=0)
    linker.training.estimate_parameters_using_expectation_maximisation(block_on("start"))
    found = linker.inference.predict(threshold_match_probability=0.5).as_pandas_dataframe()
    return _greedy(found["id_l"], found["id_r"], found["match_weight"])


def tfidf(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """The titles' letter triples, matched greedily down to a cosine of 0.3."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    titles = left.iloc[:, 1], right.iloc[:, 1]
    triples = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3)).fit(pd.concat(titles))
    cosines = (triples.transform(titles[0]) @ triples.transform(titles[1]).T).toarray()
    rows, columns = (cosines > 0.3).nonzero()
    return _greedy(left["id"][rows], right["id"][columns], cosines[rows, columns])


def _greedy(lefts: pd.Series, rights: pd.Series, scores: pd.Series) -> pd.DataFrame:
    partners, taken = {}, set()
    for _, left, right in sorted(zip(scores, lefts, rights, strict=True), reverse=True):
        if left not in partners and right not in taken:
            partners[left] = right
            taken.add(right)
    return pd.DataFrame(partners.items(), columns=["left", "right"])


if __name__ == "__main__":
    peer, *files, output = sys.argv[1:]
    both = (pd.read_csv(file, dtype=str, keep_default_na=False) for file in files)
    {"pyjedai": pyjedai, "splink": splink, "tfidf": tfidf}[peer](*both).to_csv(output, index=False)
