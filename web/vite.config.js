// Builds the ready page.
export default {
  root: "page",
  base: "./",
  build: {
    outDir: "../dist/handkb-page",
    emptyOutDir: true,
    chunkSizeWarningLimit: 1000,
    license: { fileName: "licences.md" },
  },
};
