// The tables and their joins, with each one's importance once there is a model.

const FEW_ROLES = 8;

function drawStar(roles) {
  const card = { width: 240, height: 78, gap: 48 };
  const root = d3
    .stratify()
    .parentId((role) => role.parent)(roles)
    .sum((role) => role.importance)
    .sort((a, b) => b.value - a.value);
  if (roles.length > FEW_ROLES && root.data.importance !== null) setAsideUnused(root);
  const { width, height } = layOut(root, card);
  const stage = addStage(d3.select("#star"));
  stage.style("width", `${width}px`).style("height", `${height}px`);
  if (width > 1200) stage.style("zoom", 0.75);
  drawBranches(stage, root, card, (node) => 30 * node.value);
  drawCards(stage, root, card, (cards) => cards.each(fillRole));
}

// In a large star, the tables that gained nothing would hide the others, so they are only named.
function setAsideUnused(root) {
  const unused = root.descendants().filter((node) => node.parent && !node.value);
  for (const node of root.descendants()) {
    const used = node.children?.filter((child) => child.value);
    node.children = used?.length ? used : undefined;
  }
  const note = d3.select("#unused").property("hidden", !unused.length);
  note.select("summary").text(`${counted(unused.length, "more table")}, not used`);
  note
    .select("ul")
    .selectAll("li")
    .data(unused)
    .join("li")
    .text((node) => node.data.name);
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
