library(mxnd)
source(system.file("hub.R", package = "mxnd"))

# The scores of 1000 classes for images of the dims width, height, colour and example.
resnet18 <- function(weights, images) {
  p <- function(...) weights[[paste(..., sep = ".")]]
  convolve <- function(x, name, norm, stride = 1) {
    w <- p(name, "weight")
    kernel <- dim(w)[1:2]
    x <- mx.nd.Convolution(
      x, w,
      kernel = kernel, stride = c(stride, stride), pad = kernel %/% 2,
      num_filter = dim(w)[4], no_bias = TRUE
    )
    mx.nd.BatchNorm(
      x, p(norm, "weight"), p(norm, "bias"), p(norm, "running_mean"), p(norm, "running_var"),
      eps = 1e-5, fix_gamma = FALSE
    )
  }
  x <- mx.nd.relu(convolve(images, "conv1", "bn1", stride = 2))
  x <- mx.nd.Pooling(x, kernel = c(3, 3), stride = c(2, 2), pad = c(1, 1))
  for (block in paste0("layer", rep(1:4, each = 2), ".", 0:1)) {
    part <- function(name) paste(block, name, sep = ".")
    stride <- if (is.null(p(block, "downsample.0.weight"))) 1 else 2
    y <- mx.nd.relu(convolve(x, part("conv1"), part("bn1"), stride))
    y <- convolve(y, part("conv2"), part("bn2"))
    if (stride == 2) {
      x <- convolve(x, part("downsample.0"), part("downsample.1"), stride)
    }
    x <- mx.nd.relu(x + y)
  }
  x <- mx.nd.Pooling(x, pool_type = "avg", global_pool = TRUE)
  mx.nd.FullyConnected(x, p("fc.weight"), p("fc.bias"), num_hidden = 1000)
}

# The middle square of a picture from png::readPNG() or jpeg::readJPEG(), as the network takes it.
as_image <- function(pixels) {
  x <- mx.nd.expand.dims(mx.nd.array(aperm(pixels[, , 1:3], c(2, 1, 3))), axis = 0)
  share <- 0.95 * min(dim(x)[1:2]) / dim(x)[1:2]
  zoom <- cbind(c(share[1], 0, 0, 0, share[2], 0))
  x <- mx.nd.SpatialTransformer(x, zoom, c(224, 224), "affine", "bilinear")
  sweep(sweep(x, 3, c(0.485, 0.456, 0.406)), 3, c(0.229, 0.224, 0.225), "/")
}

# The layers take the dimensions in the opposite order to PyTorch. Reversing them copies nothing.
weights <- lapply(mx.nd.load(hub_file("timm/resnet18.a1_in1k")), mx.nd.transpose)
classify <- mx.compile(function(images) mx.nd.softmax(resnet18(weights, images)))
classes <- jsonlite::read_json(hub_file("microsoft/resnet-50", "config.json"))$id2label

# Put the path of your own picture here.
picture <- system.file("img", "Rlogo.png", package = "png")
chances <- as.vector(classify(as_image(png::readPNG(picture))))
names(chances) <- unlist(classes[as.character(0:999)])
head(sort(chances, decreasing = TRUE), 3)
