// The panel of the chosen node: its answer, rule, counts and SQL.

function showDetails(model, tree, node) {
  const { data, rows } = node;
  const kind = node.branches || data.cut ? "Node" : "Leaf";
  const share = percent(rows / sum(tree.counts));
  d3.select("#node-title").text(`${kind} ${data.id}: ${counted(rows, "row")}, ${share} of all`);
  d3.select("#node-answer")
    .text(model.boosted ? "Adds " : "Predicts ")
    .append("bdi")
    .text(answerOf(model, data));
  showRule(model, data);
  showCounts(model, node);
  showQuery(model, tree, data);
  d3.select("#scope").on("change", () => showQuery(model, tree, data));
}

function answerOf(model, node) {
  return node.answer ?? model.classes[node.prediction].name;
}

// `form` is "words", or "brief" for shorter lists.
function ruleOf(model, node, form) {
  if (!node.rule.length) return ["all rows"];
  return node.rule.map((test) => inOrder(model.tests[test][form]));
}

// A long list opens on demand, so that every test, the counts and the SQL stay in sight.
function showRule(model, node) {
  const [list, longer] = [d3.select("#node-rule").text(""), ruleOf(model, node, "words")];
  for (const [place, brief] of ruleOf(model, node, "brief").entries()) {
    const item = list.append("li");
    if (brief === longer[place]) {
      item.text(brief);
    } else {
      const details = item.append("details");
      details.append("summary").text(brief);
      details.append("div").text(longer[place]);
    }
  }
}

function showCounts(model, node) {
  let parts = model.classes.map((its, k) => ({ ...its, rows: node.data.counts[k] }));
  if (parts.length > 2) parts = parts.filter((part) => part.rows).sort((a, b) => b.rows - a.rows);
  const lines = d3.select("#node-counts tbody").text("").selectAll("tr").data(parts).join("tr");
  addClassName(lines.append("th").attr("scope", "row"), (part) => part);
  lines.append("td").text((part) => whole(part.rows));
  lines.append("td").text((part) => percent(part.rows / node.rows));
}

function showQuery(model, tree, node) {
  const { every, trained } = model.queries[node.query];
  const tests = node.rule.map((test) => model.tests[test].sql);
  const query = trained && d3.select("#trained").property("checked") ? trained : every;
  const where = [...tests, ...query.filters].join("\n  AND ");
  let text = where ? `${query.select}\nWHERE ${where}` : query.select;
  let note = trained ? "" : "It selects all rows that pass the rule, not only those counted here.";
  const fits = !tests.includes(null);
  if (!fits) {
    text = `stardt show MODEL --format sql${` --tree ${tree.number}`.repeat(model.ensemble)} --node ${node.id}`;
    note = "The lists in this query are too long for the page. This command prints it:";
  }
  d3.select("#scope").property("hidden", !trained || !fits);
  d3.select("#sql-note").text(note);
  d3.select("#node-sql").text(text);
  d3.select("#copy")
    .text("Copy")
    .on("click", () => copy(text));
}

// A browser lends its clipboard only to some pages.
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    d3.select("#copy").text("Copied");
  } catch {
    getSelection().selectAllChildren(d3.select("#node-sql").node());
    d3.select("#copy").text("Press Ctrl+C");
  }
}
