// The picker, the tree, the chosen node and the leaves, kept in step.

function explore(model) {
  let tree;
  const view = treeView(model, (node) => showDetails(model, tree, node));
  const [picker, lifted] = [d3.select("#picker"), d3.select("#lifted")];
  const picked = (select) => select.property("selectedIndex");

  function visit(leaf) {
    d3.select("#tree").node().scrollIntoView({ block: "center" });
    view.choose(leaf);
  }

  function showTree() {
    tree = model.trees[picked(picker)];
    const marks = marksOf(model, tree);
    const leaves = view.show(tree, marks).filter((node) => !node.branches);
    marks.drawKey();
    if (tree.serves !== null) lifted.property("selectedIndex", tree.serves);
    d3.select("#cut").text(tree.nodes.length < tree.size ? cutNote(model, tree) : "");
    const rank = () => {
      const ranking = lifted.empty()
        ? valueRanking(model, marks, leaves)
        : liftRanking(model, tree, leaves, picked(lifted));
      showLeaves(model, ranking, visit);
    };
    lifted.on("change", rank);
    rank();
  }

  picker
    .selectAll("option")
    .data(model.trees)
    .join("option")
    .text((its) => its.title);
  lifted
    .selectAll("option")
    .data(model.classes)
    .join("option")
    .text((its) => its.name);
  const { counts } = model.trees[0];
  lifted.property("selectedIndex", counts.length === 2 ? 1 : counts.indexOf(greatest(counts)));
  picker.on("change", showTree);
  showTree();
}

function cutNote(model, tree) {
  const option = model.ensemble ? `--tree ${tree.number}` : "--node N";
  return `Of this tree's ${whole(tree.size)} nodes, the ${whole(tree.nodes.length)} largest are here, and
    one marked … stands for all below it. For more, run: stardt show MODEL --format html ${option}`;
}
