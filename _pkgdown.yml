destination: site

template:
  bootstrap: 5

articles:
  - title: Guides
    navbar: ~
    contents: [gradients, networks, gpu, large, mxnet, xgboost, mxnd]

reference:
  - title: Start here
    contents: [mxnd-package, MXNDArray, base-methods]
  - title: Make arrays, and get values back
    contents:
      - mx.nd.array
      - mx.nd.zeros
      - mx.nd-creation
      - as.array.MXNDArray
      - mx.nd.dtype
      - mx.nd.arraypacker
  - title: Compute
    contents: [mx.nd-unary, mx.nd-binary, mx.nd-activations]
  - title: Differentiate and compile
    contents: [mx.grad, mx.compile]
  - title: Build, train and load networks
    contents:
      - mx.nd-dense
      - mx.nd-convolutions
      - mx.nd-pooling
      - mx.nd-warps
      - mx.nd-normalisers
      - mx.nd-sequences
      - mx.nd-losses
      - mx.nd-optimisers
      - mx.nd-training
      - mx.model.load
      - predict.MXFeedForwardModel
      - MXSymbol
  - title: Summarise and sort
    contents: [mx.nd-reductions, mx.nd.var, mx.nd.group, mx.nd.order, mx.nd-ordering]
  - title: Reshape, select and join
    contents:
      - mx.nd.contiguous
      - mx.nd.slice
      - mx.nd-shapes
      - mx.nd-slices
      - mx.nd-indexing
      - mx.nd-joins
      - mx.nd-repeats
  - title: Do linear algebra
    contents: [mx.nd-products, mx.nd-factorisations, mx.nd-triangles]
  - title: Draw random numbers
    contents: [mx.runif, mx.nd-samplers, mx.nd-densities]
  - title: Choose devices, and watch the work
    contents: [mx.cpu, mx.nd.copyto, mx.nd.wait, mx.profile, mx.info, mx.memory]
  - title: Save, load and work on large data
    contents: [mx.nd.save, mx.nd.map.blocks]
  - title: Share with other libraries
    contents: [mxnd-sharing, mx.nd.interface, mx.nd.row.counts]
  - title: Use XGBoost
    contents: [mx.xgb.DMatrix, mx.xgb.train, mx.xgb.predict]
