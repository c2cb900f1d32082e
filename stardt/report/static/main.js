// Draw the parts that this page has.

const model = JSON.parse(d3.select("#data").text());
if (!d3.select("#star").empty()) drawStar(model.star);
if (!d3.select("#tree").empty()) explore(model);

let isDark;
d3.select("#theme").on("click", () => {
  isDark = !(isDark ?? matchMedia("(prefers-color-scheme: dark)").matches);
  d3.select("html").style("color-scheme", isDark ? "dark" : "light");
});
