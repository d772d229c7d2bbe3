//! Turns text into token ids, by the rules in a model's tokenizer.json.

use serde::Deserialize;
use serde_json::value::RawValue;
use tokenizers::{
    Model, ModelWrapper, NormalizedString, Normalizer, NormalizerWrapper, OffsetType,
    PostProcessor, PostProcessorWrapper, PreTokenizedString, PreTokenizer, PreTokenizerWrapper,
    TruncationDirection,
};

use super::unigram::Unigram;

/// The `tokenizers` crate's pipeline, put together here so that one step can be our [`Unigram`].
pub struct Tokenizer {
    steps: Steps,
    vocabulary: Vocabulary,
}

/// The steps before and after the vocabulary, as tokenizer.json names them.
#[derive(Deserialize)]
struct Steps {
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
    post_processor: PostProcessorWrapper,
}

/// The step that splits a word into tokens. tokenizer.json calls it `model`.
enum Vocabulary {
    Unigram(Unigram),
    Other(Box<ModelWrapper>),
}

impl Tokenizer {
    /// Parses the text of tokenizer.json.
    pub fn parse(json: &str) -> tokenizers::Result<Self> {
        #[derive(Deserialize)]
        struct File<'a> {
            #[serde(borrow)]
            model: &'a RawValue,
        }
        #[derive(Deserialize)]
        struct Kind {
            r#type: Option<String>,
        }

        let file: File<'_> = serde_json::from_str(json)?;
        let model_json = file.model.get();
        let kind: Kind = serde_json::from_str(model_json)?;
        let vocabulary = match kind.r#type.as_deref() {
            Some("Unigram") => Vocabulary::Unigram(Unigram::parse(model_json)?),
            _ => Vocabulary::Other(serde_json::from_str(model_json)?),
        };
        Ok(Self {
            steps: serde_json::from_str(json)?,
            vocabulary,
        })
    }

    /// Whether the vocabulary has `word` as one token.
    pub fn knows_word(&self, word: &str) -> bool {
        match &self.vocabulary {
            // SentencePiece marks the start of a word with "▁".
            Vocabulary::Unigram(unigram) => unigram.has_piece(&format!("▁{word}")),
            Vocabulary::Other(model) => model.token_to_id(word).is_some(),
        }
    }

    /// Gives at most `limit` ids for `text`, counting the special tokens at the start and the end.
    pub fn ids(&self, text: &str, limit: usize) -> tokenizers::Result<Vec<u32>> {
        let mut text = NormalizedString::from(text);
        if let Some(normalizer) = &self.steps.normalizer {
            normalizer.normalize(&mut text)?;
        }
        let mut words = PreTokenizedString::from(text);
        if let Some(pre_tokenizer) = &self.steps.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut words)?;
        }
        words.tokenize(|word| match &self.vocabulary {
            Vocabulary::Unigram(unigram) => Ok(unigram.tokenize(word.get())),
            Vocabulary::Other(model) => model.tokenize(word.get()),
        })?;

        let post_processor = &self.steps.post_processor;
        let text_limit = limit.saturating_sub(post_processor.added_tokens(false));
        let mut encoding = words.into_encoding(None, 0, OffsetType::None)?;
        encoding.truncate(text_limit, 0, TruncationDirection::Right);
        // Discards what was cut off, which would otherwise be post-processed too.
        encoding.take_overflowing();
        let encoding = post_processor.process(encoding, None, true)?;
        Ok(encoding.get_ids().iter().copied().take(limit).collect())
    }
}
