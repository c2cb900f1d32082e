// The leaves, ranked by their lift for one class, or by their value.

const FIRST_LEAVES = 10;

function liftRanking(model, tree, leaves, k) {
  const [all, base] = [tree.counts[k], tree.counts[k] / sum(tree.counts)];
  const rate = (leaf) => leaf.data.counts[k] / leaf.rows;
  const ranked = leaves.toSorted((a, b) => rate(b) - rate(a) || b.rows - a.rows);
  let found = 0;
  const reached = new Map(ranked.map((leaf) => [leaf, (found += leaf.data.counts[k])]));
  return {
    ranked,
    note: `${percent(base)} of all training rows are of this class. Lift is a leaf's rate over that.
      "Found" is the share of the class that is in this leaf and those above it.`,
    columns: {
      Rate: (cell, leaf) => cell.text(percent(rate(leaf))),
      Lift: (cell, leaf) => {
        cell.append("b").text(`${(rate(leaf) / base || 0).toFixed(2)}×`);
        addGauge(cell, 0, rate(leaf) / rate(ranked[0]) || 0);
      },
      Found: (cell, leaf) => cell.text(percent(reached.get(leaf) / all || 0)),
    },
  };
}

function valueRanking(model, marks, leaves) {
  const value = (cell, leaf) => marks.addBar(cell.text(leaf.data.answer), leaf.data);
  const lift = (cell, leaf) => cell.text(signed(leaf.data.value - marks.centre));
  return {
    ranked: leaves.toSorted((a, b) => b.data.value - a.data.value),
    note: model.boosted
      ? "What each leaf of this tree adds to the prediction."
      : "Lift is how far a leaf's mean is above that of all training rows.",
    columns: model.boosted ? { Adds: value } : { Mean: value, Lift: lift },
  };
}

function showLeaves(model, ranking, onChoice, most = FIRST_LEAVES) {
  const { ranked, note } = ranking;
  const columns = {
    Leaf: (cell, leaf) =>
      cell
        .append("button")
        .text(leaf.id)
        .attr("title", "Show in the tree")
        .on("click", () => onChoice(leaf)),
    "Rule: all of these hold": (cell, leaf) =>
      cell
        .selectAll("bdi")
        .data(ruleOf(model, leaf.data, "brief"))
        .join("bdi")
        .text(String),
    Rows: (cell, leaf) => cell.text(whole(leaf.rows)),
    ...ranking.columns,
  };
  d3.select("#leaves-note").text(note);
  d3.select("#leaves thead tr").selectAll("th").data(Object.keys(columns)).join("th").text(String);
  const body = d3.select("#leaves tbody").text("");
  for (const leaf of ranked.slice(0, most)) {
    const line = body.append("tr");
    for (const fill of Object.values(columns)) fill(line.append("td"), leaf);
  }
  const isWhole = most >= ranked.length;
  d3.select("#more-leaves")
    .property("hidden", ranked.length <= FIRST_LEAVES)
    .text(isWhole ? `Show the first ${FIRST_LEAVES}` : `Show all ${whole(ranked.length)}`)
    .on("click", () => showLeaves(model, ranking, onChoice, isWhole ? FIRST_LEAVES : Infinity));
}
