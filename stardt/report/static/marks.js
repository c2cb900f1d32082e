// How classes and values look: swatches, bars and the key to them.

const PATTERNS = 5;

function paint(spans, classOf) {
  return spans
    .attr("class", (datum) => `mark pattern-${classOf(datum).mark % PATTERNS}`)
    .style("--colour", (datum) => classOf(datum).colour);
}

function addClassName(parents, classOf) {
  paint(parents.append("span"), classOf).classed("swatch", true);
  parents.append("bdi").text((datum) => classOf(datum).name);
}

// The classes that have a mark of their own, then all the others as one.
function markedGroups(classes) {
  const placed = classes.map((its, k) => ({ ...its, members: [k] }));
  const others = placed.filter((its) => its.mark === null);
  const members = others.flatMap((its) => its.members);
  const rest = { ...others[0], name: counted(others.length, "other"), members };
  return [...placed.filter((its) => its.mark !== null), ...(others.length ? [rest] : [])];
}

function marksOf(model, tree) {
  const groups = markedGroups(model.classes);
  const centre = model.boosted ? 0 : tree.value;
  const reach = greatest(tree.nodes.map((node) => Math.abs(node.value - centre))) || 1;

  function colourOf(node) {
    if (!node.answer) return model.classes[node.prediction].colour;
    if (model.classes.length > 2) return "var(--faint)"; // these two colours would mean classes
    return node.value < centre ? "var(--low)" : "var(--high)";
  }

  function addValueBar(parent, node) {
    addGauge(parent, 0.5, 0.5 + (node.value - centre) / reach / 2)
      .classed("centred", true)
      .style("--colour", colourOf(node));
  }

  function addClassBar(parent, node) {
    const rowsOf = (group) => sum(group.members.map((k) => node.counts[k]));
    const bar = parent.append("span").attr("class", "bar");
    const parts = bar.selectAll("span").data(groups.filter(rowsOf)).join("span");
    paint(parts, (group) => group).style("flex", (group) => `${rowsOf(group)} 0 0`);
  }

  function drawKey() {
    const legend = d3.select("#legend").text("");
    const middle = model.boosted ? "zero" : "the mean";
    const sides = [
      { name: `Left: below ${middle}`, mark: 0, colour: "var(--low)" },
      { name: "Right: above it", mark: 0, colour: "var(--high)" },
    ];
    const items = legend
      .selectAll("li")
      .data(groups.length ? groups : sides)
      .join("li");
    addClassName(
      items.attr("title", (group) => group.name),
      (group) => group,
    );
  }

  return { centre, colourOf, drawKey, addBar: groups.length ? addClassBar : addValueBar };
}
