# Packs the bundle made by `npm run build && npm run build:example`. It needs no node_modules.
ARG NODE_IMAGE=node:22.22.3-alpine
FROM ${NODE_IMAGE}
ENV NODE_ENV=production
COPY dist /app
WORKDIR /app
USER node
CMD ["node", "server.js"]
