import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  build: {
    // The first with CSS's light-dark().
    target: ["chrome123", "firefox120", "safari17.5"],
    license: { fileName: "licenses.txt" },
    modulePreload: false,
    chunkSizeWarningLimit: 800,
    rolldownOptions: {
      // framework/web/src/server/ui.rs embeds the files by these names.
      output: { entryFileNames: "app.js", assetFileNames: "app[extname]" },
      // Libraries mark their modules "use client", which means nothing without server rendering.
      onLog: (level, log, report) => {
        if (log.code !== "MODULE_LEVEL_DIRECTIVE") report(level, log);
      },
    },
  },
  server: {
    proxy: { "/nifi-api": { target: process.env.STOPLOG_URL ?? "http://127.0.0.1:8080" } },
  },
});
