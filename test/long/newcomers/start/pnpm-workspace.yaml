minimumReleaseAge: 0
allowBuilds:
  esbuild: true
