// The tables and their joins, with each one's importance once there is a model.

function drawStar(roles) {
  const card = { width: 240, height: 78, gap: 48 };
  const root = d3
    .stratify()
    .parentId((role) => role.parent)(roles)
    .sum((role) => role.importance)
    .sort((a, b) => b.value - a.value);
  const { width, height } = layOut(root, card);
  const stage = addStage(d3.select("#star"));
  stage.style("width", `${width}px`).style("height", `${height}px`);
  drawBranches(stage, root, card, (node) => 30 * node.value);
  drawCards(stage, root, card, (cards) => cards.each(fillRole));
}

function fillRole({ data: role }) {
  const card = d3.select(this);
  const features = role.features.join(", ");
  card.attr("title", [role.table, role.join, features].filter(Boolean).join("\n"));
  const addLine = (text) => {
    const line = card.append("div").attr("class", "line");
    line.append("bdi").text(text);
    return line;
  };
  const title = addLine(role.name).style("font-weight", 600);
  addLine(role.join ?? role.table).classed("faint", true);
  if (role.importance === null) {
    card.append("div").attr("class", "heading faint").text(features);
    title.append("span").attr("class", "aside").text(counted(role.features.length, "column"));
  } else {
    addLine(counted(role.features.length, "feature")).classed("faint", true);
    title.append("span").attr("class", "aside").text(percent(role.importance));
    addGauge(card, 0, role.importance);
  }
}
