// A hierarchy from left to right, as cards joined by branches. d3 places them.

function addStage(container) {
  const stage = container.append("div").attr("class", "stage");
  stage.append("svg").attr("aria-hidden", true);
  return stage;
}

// Give each node the `left` and `top` of its card, and return the size of the whole.
function layOut(root, card) {
  const spacing = [card.height + 8, card.width + card.gap];
  const nodes = d3
    .tree()
    .nodeSize(spacing)
    .separation(() => 1)(root)
    .descendants();
  const above = greatest(nodes.map((node) => -node.x));
  for (const node of nodes) Object.assign(node, { left: node.y, top: node.x + above });
  return {
    width: greatest(nodes.map((node) => node.left)) + card.width,
    height: greatest(nodes.map((node) => node.top)) + card.height,
  };
}

// Cards are in reading order. `fill` is called on those that are new.
function drawCards(stage, root, card, fill) {
  const nodes = [];
  root.eachBefore((node) => nodes.push(node));
  return stage
    .selectAll(".card")
    .data(nodes, (node) => node.id)
    .join((entering) => entering.append("div").attr("class", "card").call(fill))
    .style("left", (node) => `${node.left}px`)
    .style("top", (node) => `${node.top}px`)
    .style("width", `${card.width}px`)
    .style("height", `${card.height}px`);
}

// A node's branches leave it side by side, so that its width is seen to divide.
function drawBranches(stage, root, card, widthOf) {
  const branches = root.descendants().flatMap((parent) => {
    const children = parent.children ?? [];
    const [x, bend] = [parent.left + card.width, card.gap / 2];
    let edge = parent.top + (card.height - sum(children.map(widthOf))) / 2;
    return children.map((node) => {
      const [from, to] = [edge + widthOf(node) / 2, node.top + card.height / 2];
      edge += widthOf(node);
      return {
        node,
        path: `M${x},${from}C${x + bend},${from} ${x + bend},${to} ${node.left},${to}`,
      };
    });
  });
  return stage
    .select("svg")
    .selectAll("path")
    .data(branches)
    .join("path")
    .attr("class", "branch")
    .attr("d", (branch) => branch.path)
    .attr("stroke-width", (branch) => Math.max(widthOf(branch.node), 1.5));
}

// A bar that is filled between two shares of its length.
function addGauge(parent, from, to) {
  const gauge = parent.append("span").attr("class", "bar gauge");
  gauge
    .append("span")
    .style("left", percent(Math.min(from, to)))
    .style("width", percent(Math.abs(to - from)));
  return gauge;
}
