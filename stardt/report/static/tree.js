// The drawn tree: which nodes are open, which is chosen, and the keys that change both.

const NODE_CARD = { width: 212, height: 70, gap: 50 };
const WIDEST_BRANCH = 44;
const READABLE_SCALE = 0.65;
const FIRST_VIEW = { scale: 0.8, ends: 8 };

function treeView(model, onChoice) {
  const frame = d3.select("#tree");
  const stage = addStage(frame);
  const viewport = viewportOf(frame, stage);
  let root, nodes, marks, chosen, size;

  const setOpen = (node, open) => (node.children = open ? node.branches : undefined);

  function draw() {
    size = layOut(root, NODE_CARD);
    const path = new Set(chosen.ancestors());
    drawBranches(stage, root, NODE_CARD, (node) => (WIDEST_BRANCH * node.rows) / root.rows)
      .style("--colour", (branch) => marks.colourOf(branch.node.data))
      .classed("chosen", (branch) => path.has(branch.node));
    drawCards(stage, root, NODE_CARD, (cards) => cards.each(fill))
      .attr("aria-expanded", (node) => (node.branches ? Boolean(node.children) : null))
      .attr("aria-selected", (node) => node === chosen)
      .attr("tabindex", (node) => (node === chosen ? 0 : -1));
  }

  function fill(node) {
    const { data } = node;
    const card = d3
      .select(this)
      .attr("role", "treeitem")
      .attr("aria-level", node.depth + 1);
    card.attr("data-node", data.id).on("click", () => choose(node));
    card.on("dblclick", () => toggle(node)).style("--colour", marks.colourOf(data));
    const heading = inOrder(data.heading);
    card.append("div").attr("class", "heading").attr("title", heading).text(heading);
    const line = card.append("div").attr("class", "line");
    const answer = "adds ".repeat(model.boosted) + answerOf(model, data);
    line.append("bdi").attr("title", answer).text(answer);
    if (!data.answer) line.append("b").text(percent(data.counts[data.prediction] / node.rows));
    line.append("span").attr("class", "aside").text(counted(node.rows, "row"));
    marks.addBar(card, data);
    if (node.branches || data.cut) {
      const button = card.append("span").attr("class", "toggle").attr("aria-hidden", true);
      button.on("click", () => toggle(node)).on("dblclick", (event) => event.stopPropagation());
    }
  }

  // The node stays where it is on the screen, while others make room.
  function redrawAround(node) {
    const before = node.top;
    draw();
    viewport.shiftBy(0, (before ?? node.top) - node.top);
  }

  function toggle(node) {
    setOpen(node, !node.children);
    choose(node);
  }

  function choose(node) {
    chosen = node;
    for (const above of node.ancestors().slice(1)) setOpen(above, true);
    redrawAround(node);
    const withChildren = node.children ? 2 * NODE_CARD.width + NODE_CARD.gap : NODE_CARD.width;
    viewport.reveal(
      { ...NODE_CARD, left: node.left, top: node.top, width: withChildren },
      READABLE_SCALE,
    );
    stage.select("[aria-selected=true]").node().focus({ preventScroll: true });
    onChoice(node);
  }

  // Open the largest nodes, while all can be read at once.
  function reset() {
    const columns = frame.node().clientWidth / (NODE_CARD.width + NODE_CARD.gap) / FIRST_VIEW.scale;
    for (const node of nodes) setOpen(node, node === root);
    for (const node of nodes.toSorted((a, b) => b.rows - a.rows || a.depth - b.depth)) {
      if (node.parent?.children && node.branches && node.depth + 2 <= columns) {
        const shown = node
          .ancestors()
          .slice(1)
          .every((above) => above.children);
        setOpen(node, shown && root.leaves().length + node.branches.length <= FIRST_VIEW.ends + 1);
      }
    }
    chosen = root;
    draw();
    viewport.fit(size, READABLE_SCALE, root.top + NODE_CARD.height / 2);
    onChoice(root);
  }

  function neighbour(step) {
    const column = root.descendants().filter((node) => node.depth === chosen.depth);
    return column[column.indexOf(chosen) + step];
  }

  const go = (node) => node && choose(node);
  const fit = () => viewport.fit(size);
  const zoomIn = () => viewport.zoomBy(1.4);
  const zoomOut = () => viewport.zoomBy(1 / 1.4);
  const keys = {
    ArrowUp: () => go(neighbour(-1)),
    ArrowDown: () => go(neighbour(1)),
    ArrowLeft: () => go(chosen.parent),
    ArrowRight: () => go(chosen.branches?.[0]),
    Home: () => go(root),
    Enter: () => toggle(chosen),
    " ": () => toggle(chosen),
    "+": zoomIn,
    "=": zoomIn,
    "-": zoomOut,
    0: fit,
  };
  frame.on("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  d3.select("#zoom-in").on("click", zoomIn);
  d3.select("#zoom-out").on("click", zoomOut);
  d3.select("#fit").on("click", fit);
  d3.select("#reset").on("click", reset);
  d3.select("#open-all").on("click", () => {
    for (const node of nodes) setOpen(node, true);
    redrawAround(chosen);
  });

  // A notebook gives its frames their size late. Follow that, until the reader takes over.
  const resizes = new ResizeObserver(reset);
  resizes.observe(frame.node());
  d3.select(document).on("pointerdown keydown", () => resizes.disconnect(), { capture: true });

  return {
    choose,

    // Returns all of the tree's nodes.
    show(tree, itsMarks) {
      marks = itsMarks;
      root = d3.stratify().parentId((node) => node.parent)(tree.nodes);
      nodes = root.descendants();
      for (const node of nodes) {
        Object.assign(node, { branches: node.children, rows: sum(node.data.counts) });
      }
      stage.selectAll(".card").remove();
      reset();
      return nodes;
    },
  };
}
