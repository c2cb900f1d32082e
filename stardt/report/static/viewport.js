// Moving and zooming a stage inside its frame.

function viewportOf(frame, stage) {
  const margin = 22;
  const zoom = d3
    .zoom()
    .scaleExtent([0.005, 2.5])
    .clickDistance(4)
    // The wheel alone goes on scrolling the page.
    .filter((event) => (event.type === "wheel" ? event.ctrlKey || event.metaKey : !event.button))
    .wheelDelta((event) => -Math.max(-0.3, Math.min(event.deltaY / 50, 0.3)))
    .on("zoom", ({ transform: { x, y, k } }) => {
      const isDistant = k < 0.25;
      stage.style("transform", `translate(${x}px, ${y}px) scale(${k})`);
      stage.classed("distant", isDistant);
      stage.select("svg").style("--scale", isDistant ? k : null);
    });
  frame.call(zoom).on("dblclick.zoom", null);
  const room = () => [frame.node().clientWidth, frame.node().clientHeight];
  const moveTo = (x, y, k) => frame.call(zoom.transform, d3.zoomIdentity.translate(x, y).scale(k));

  return {
    zoomBy: (factor) => frame.call(zoom.scaleBy, factor),
    shiftBy: (x, y) => frame.call(zoom.translateBy, x, y),

    // Show all of a drawing. If that takes a scale below `least`, show its left, at height `y`.
    fit(size, least = 0, y = 0) {
      const [width, height] = room();
      const k = Math.max(
        Math.min((width - 2 * margin) / size.width, (height - 2 * margin) / size.height, 1.1),
        least,
      );
      const middle = k * size.height > height ? y : size.height / 2;
      moveTo(Math.max((width - k * size.width) / 2, margin), height / 2 - k * middle, k);
    },

    // Move as little as brings a box into view, at a scale of at least `least`.
    reveal(box, least) {
      const [width, height] = room();
      const now = d3.zoomTransform(frame.node());
      const k = Math.max(now.k, least);
      const within = (offset, start, length, limit) => {
        const place = Math.min(offset + now.k * start, limit - margin - k * length);
        return Math.max(place, margin) - k * start;
      };
      moveTo(
        within(now.x, box.left, box.width, width),
        within(now.y, box.top, box.height, height),
        k,
      );
    },
  };
}
