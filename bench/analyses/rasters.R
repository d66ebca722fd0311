# This turns ten years of monthly temperatures into anomalies, local trends and a global series.
programs$climate_anomalies <- list(
  steps = by_size(30, 5, 1, 1),
  make = function(n) {
    m <- side(n / 120)
    latitude <- seq(-80, 80, length.out = m)
    season <- outer(matrix(latitude / 8, m, m, byrow = TRUE), sin(2 * pi * (1:120) / 12))
    warming <- rep((1:120) / 200, each = m^2)
    list(temperature = 14 + season + warming + normal(1, m, m, 120), latitude = latitude)
  },
  run = function(inputs, loop) {
    anomaly <- inputs$temperature
    month <- rep(1:12, 10)
    for (m in 1:12) {
      slices <- anomaly[, , month == m]
      anomaly[, , month == m] <- sweep(slices, c(1, 2), rowMeans(slices, dims = 2))
    }
    area <- matrix(cos(inputs$latitude * pi / 180), nrow(anomaly), ncol(anomaly), byrow = TRUE)
    global <- apply(anomaly, 3, weighted.mean, w = area)
    years <- (1:120 - mean(1:120)) / 12
    trend <- apply(anomaly, c(1, 2), function(v) sum(years * v) / sum(years^2))
    spread <- apply(anomaly, c(1, 2), sd)
    hot <- sweep(anomaly, c(1, 2), 2 * spread, ">")
    list(global, colMeans(trend), apply(hot, 3, mean))
  }
)

# This makes a cloud-free composite of a vegetation index, and summarises it by class and by zone.
programs$vegetation <- list(
  steps = by_size(15, 3, 1, 1),
  make = function(n) {
    m <- side(n / 50)
    cover <- c(outer(sin(1:m / 4), cos(1:m / 6))^2)
    list(
      red = 0.25 - 0.2 * cover + 0.05 * uniform(1, m, m, 25),
      infrared = 0.3 + 0.3 * cover + 0.1 * uniform(2, m, m, 25),
      quality = array(as.integer(10 * uniform(3, m, m, 25)), c(m, m, 25)),
      zone = matrix(as.integer(ceiling(12 * (1:m^2) / m^2)), m)
    )
  },
  run = function(inputs, loop) {
    ndvi <- (inputs$infrared - inputs$red) / (inputs$infrared + inputs$red)
    ndvi[inputs$quality %in% c(3, 8, 9)] <- NA
    greenest <- apply(ndvi, c(1, 2), max, na.rm = TRUE)
    typical <- apply(ndvi, c(1, 2), mean, na.rm = TRUE)
    class <- cut(greenest, c(-1, 0.25, 0.4, 0.6, 1), c("bare", "sparse", "grass", "forest"))
    list(
      table(inputs$zone, class),
      tapply(typical, inputs$zone, mean),
      apply(ndvi, 3, quantile, c(0.1, 0.5, 0.9), na.rm = TRUE)
    )
  }
)

# This derives slope, aspect and shading from a map of heights, and summarises them by altitude.
programs$terrain <- list(
  steps = by_size(40, 6, 1, 1),
  make = function(n) {
    m <- side(n)
    list(height = 900 + 600 * outer(sin(1:m / 23), cos(1:m / 31)) + 4 * normal(1, m, m))
  },
  run = function(inputs, loop) {
    z <- inputs$height
    i <- 2:(nrow(z) - 1)
    j <- 2:(ncol(z) - 1)
    east <- (z[i, j + 1] - z[i, j - 1]) / 60
    north <- (z[i - 1, j] - z[i + 1, j]) / 60
    slope <- atan(sqrt(east^2 + north^2))
    aspect <- atan2(-east, -north) %% (2 * pi)
    sun <- pi / 4
    shade <- pmax(cos(sun) * cos(slope) + sin(sun) * sin(slope) * cos(7 * pi / 4 - aspect), 0)
    band <- findInterval(z[i, j], seq(200, 1600, 100))
    list(
      tapply(slope * 180 / pi, band, mean),
      tabulate(findInterval(aspect, seq(0, 7) * pi / 4), 8),
      hist(shade, breaks = seq(0, 1, 0.05), plot = FALSE)$counts,
      quantile(slope, c(0.5, 0.9, 0.99))
    )
  }
)
