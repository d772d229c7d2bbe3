//! Text to token ids, by the rules in a model's tokenizer.json.

use serde::Deserialize;
use serde_json::value::RawValue;
use tokenizers::{
    Model, ModelWrapper, NormalizedString, Normalizer, NormalizerWrapper, OffsetType,
    PostProcessor, PostProcessorWrapper, PreTokenizedString, PreTokenizer, PreTokenizerWrapper,
    TruncationDirection,
};

use super::unigram::Unigram;

/// The library's steps, put together here so that one of them can be our own.
pub struct Tokenizer {
    steps: Steps,
    vocabulary: Vocabulary,
}

#[derive(Deserialize)]
struct Steps {
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
    post_processor: PostProcessorWrapper,
}

enum Vocabulary {
    Unigram(Unigram),
    Other(Box<ModelWrapper>),
}

impl Tokenizer {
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
        let model = serde_json::from_str::<File<'_>>(json)?.model.get();
        let vocabulary = match serde_json::from_str::<Kind>(model)?.r#type.as_deref() {
            Some("Unigram") => Vocabulary::Unigram(Unigram::parse(model)?),
            _ => Vocabulary::Other(serde_json::from_str(model)?),
        };
        Ok(Self {
            steps: serde_json::from_str(json)?,
            vocabulary,
        })
    }

    pub fn knows_word(&self, word: &str) -> bool {
        match &self.vocabulary {
            Vocabulary::Unigram(unigram) => unigram.has_piece(&format!("▁{word}")),
            Vocabulary::Other(model) => model.token_to_id(word).is_some(),
        }
    }

    /// At most `limit`, with the markers of the start and the end.
    pub fn ids(&self, text: &str, limit: usize) -> tokenizers::Result<Vec<u32>> {
        let Steps {
            normalizer,
            pre_tokenizer,
            post_processor,
        } = &self.steps;
        let mut text = NormalizedString::from(text);
        normalizer
            .iter()
            .try_for_each(|step| step.normalize(&mut text))?;
        let mut words = PreTokenizedString::from(text);
        pre_tokenizer
            .iter()
            .try_for_each(|step| step.pre_tokenize(&mut words))?;
        words.tokenize(|word| match &self.vocabulary {
            Vocabulary::Unigram(unigram) => Ok(unigram.tokenize(word.get())),
            Vocabulary::Other(model) => model.tokenize(word.get()),
        })?;
        let mut encoding = words.into_encoding(None, 0, OffsetType::None)?;
        encoding.truncate(
            limit.saturating_sub(post_processor.added_tokens(false)),
            0,
            TruncationDirection::Right,
        );
        encoding.take_overflowing();
        let ids = post_processor.process(encoding, None, true)?;
        Ok(ids.get_ids().iter().copied().take(limit).collect())
    }
}
