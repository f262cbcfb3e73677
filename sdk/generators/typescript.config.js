export default {
  input: process.env.OPENAPI_FILE,
  output: { path: "../generated/typescript/src", module: { extension: ".js" } },
};
