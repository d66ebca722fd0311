//! Layers over features: linear maps, embeddings, dropout and attention.

use mxnd_runtime::tape::is_training;
use mxnd_runtime::{Array, Index};
use mxnd_tensor::Op::*;
use mxnd_tensor::{DType, Dims, Error, Kind, Result};

use super::Call;
use super::call::wrong_dims;
use super::indexing::positions;
use crate::attention::attend;
use crate::check::{refuse, show};
use crate::{Term, index};

fn fully_connected(call: &Call) -> Result<Term> {
    let (dims, units) = (call.dims("data")?, call.count("num_hidden", 1)?);
    let (inputs, rest) = dims.split_at(if call.flag("flatten")? { dims.len() - 1 } else { 1 });
    let inputs = inputs.iter().product();
    call.expect_dims("weight", &[inputs, units])?;
    let ([x, weight], dtype) = call.floats(["data", "weight"])?;
    let bias = call.bias(units, dtype)?;
    let product = weight.transposed().times(&x.reshaped(&[inputs, rest.iter().product()]));
    Ok(bias.into_iter().fold(product, |own, bias| own + bias).reshaped(&[&[units], rest].concat()))
}

fn embedding(call: &Call) -> Result<Array> {
    let (ids, table) = (call.array("data")?, call.array("weight")?);
    let dims = [call.count("output_dim", 1)?, call.count("input_dim", 1)?];
    call.expect_dims("weight", &dims)?;
    let columns = Index::List(positions(call, &ids, "data", &dims, 1, "clip")?.flat().get()?);
    index::take(&table, &[Index::all(dims[0]), columns])?
        .reshaped(&[&dims[..1], ids.dims()].concat())
}

/// The parameter `p`, which is the fraction of values that dropout sets to 0.
pub(super) fn dropout_share(call: &Call) -> Result<f64> {
    let p = call.number("p")?;
    (0.0..=1.0)
        .contains(&p)
        .then_some(p)
        .ok_or_else(|| refuse(Kind::Argument, "p", "from 0 to 1", &show(p)))
}

fn dropout(call: &Call) -> Result<Term> {
    let (mut dims, p) = (Dims::from(call.dims("data")?), dropout_share(call)?);
    let is_on = call.choice("mode", &["always", "training"])? == "always" || is_training();
    call.axes("axes", &dims)?.into_iter().flatten().for_each(|axis| dims[axis] = 1);
    call.label(0..dims.len());
    let ([x], _) = call.typed(["data"], true)?;
    if is_on && p > 0.0 { call.dropped(&x, p, &dims, 0) } else { Ok(x.then(Array::detached)) }
}

fn attention(call: &Call) -> Result<Term> {
    let names @ [query, key, value] = ["query", "key", "value"];
    let (heads, dims) = (call.count("num_heads", 1)?, call.dims(query)?);
    let Some((&[features, len], batch)) = dims.split_first_chunk() else {
        return Err(wrong_dims(query, dims, "needs at least two: features and positions"));
    };
    let (keys, width) = (*call.dims(key)?.get(1).unwrap_or(&1), call.dims(value)?[0]);
    call.expect_dims(key, &[&[features, keys], batch].concat())?;
    call.expect_dims(value, &[&[width, keys], batch].concat())?;
    if features % heads != 0 || width % heads != 0 {
        let problem = format!(
            "must divide the features of `key` and `value`, {features} and {width}, unlike {heads}."
        );
        return Err(Error::about(Kind::Shape, "num_heads", problem));
    }
    let is_causal = call.flag("causal")?;
    if keys < if is_causal { len.max(1) } else { 1 } {
        return Err(wrong_dims(key, call.dims(key)?, "each query must have a key to attend to"));
    }
    let scale = if call.has("scale") {
        call.finite("scale")?
    } else {
        ((features / heads).max(1) as f64).sqrt().recip()
    };
    if scale <= 0.0 {
        return Err(refuse(Kind::Argument, "scale", "above 0", &show(scale)));
    }
    let examples = batch.iter().product();
    let mut counts =
        is_causal.then(|| Term::positions(2, len, call.placement).exactly(Add, keys - len + 1));
    if call.has("length") {
        let lengths = call.counts("length", batch, [1, keys])?.reshaped(&[1, 1, 1, examples]);
        counts = Some(counts.into_iter().fold(lengths, |own, seen| own.with(Min, seen)));
    }
    let split = |x: Term| {
        x.then(|x| x.reshaped(&[x.dims()[0] / heads, heads, x.dims()[1], examples])).get()
    };
    let [queries, keys, values] = call.floats(names)?.0.map(split);
    let means = attend(
        [&queries?, &keys?, &values?],
        counts.map(|own| own.cast_exact(DType::I32)).as_ref(),
        scale,
    )?;
    Ok(means.reshaped(&[&[width, len], batch].concat()).into())
}

operators! {
    name: "dense",
    title: "Linear layers, embeddings, dropout and attention",
    about: "Features lie along the first R dimension and examples along the last. Dropout is only on under \
        [mx.grad()], unless `mode` says otherwise. It draws as [mx.runif()] does.",
    parameters: "data An NDArray or a plain R value. For `Embedding`, ids that count from 0. One that is out of range takes the nearest column.
        weight A column for each unit, or for each id.
        bias A number for each unit.
        num_hidden The number of units.
        no_bias Whether there is no `bias`.
        flatten Whether all of an example is its features. Otherwise only the first dimension is.
        input_dim,output_dim The number of ids, and of features for each.
        dtype,sparse_grad,cudnn_off Ignored.
        p The share of the values to set to 0. The others are divided by `1 - p`.
        mode `\"training\"` or `\"always\"`.
        axes Dimensions, in MXNet's numbering, along which values are dropped together.
        query,key,value Arrays with the dims feature, position and then any others, which hold a batch.
        num_heads The features are cut into this many equal parts, which attend apart.
        causal Whether a query sees only the keys up to its own position. If there are more keys than queries, the queries are the last positions.
        length For each example, how many leading keys count. The others are padding.
        scale What the scores are multiplied by. The default is one over the root of the features in a head.",
    returns: "An [MXNDArray].",
    setup: "x <- mx.nd.array(matrix(1:8 / 8, 4))",
    {
        /// `crossprod(weight, data) + bias`.
        "FullyConnected" ("&data, &weight, &bias, num_hidden, no_bias = FALSE, flatten = TRUE")
            "x, mx.nd.ones(c(4, 3)), 1:3, num_hidden = 3" => fully_connected;
        /// The column of `weight` for each id, along a new first dimension.
        "Embedding" ("&data, &weight, input_dim, output_dim, dtype = 'float32', sparse_grad = FALSE")
            "c(1, 0, 1), x, input_dim = 2, output_dim = 4" => embedding;
        /// Sets values to 0 at random.
        "Dropout" ("&data, p = 0.5, mode = 'training', axes, cudnn_off = FALSE") "x, mode = 'always'" => dropout;
        /// For each query, the mean of the values, weighted by the softmax of its scaled products with the keys. MXNet did not have this.
        "attention" ("&query, &key, &value, num_heads = 1, causal = FALSE, &length, scale")
            "x, x, x, num_heads = 2, causal = TRUE" => attention;
    }
}
